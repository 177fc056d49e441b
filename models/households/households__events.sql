{{ tallyvec.events('households') }}
