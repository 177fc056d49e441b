{{ tallyvec.collected('households') }}
