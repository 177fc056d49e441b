{{ tallyvec.levels('households') }}
