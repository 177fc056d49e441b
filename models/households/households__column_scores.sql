{{ tallyvec.column_scores('households') }}
