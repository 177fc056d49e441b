{{ tallyvec.audit('households') }}
