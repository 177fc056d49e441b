{{ tallyvec.numeric_stats('households') }}
