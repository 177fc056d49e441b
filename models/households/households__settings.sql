{{ tallyvec.settings('households') }}
