tallyvec:
  target: local
  outputs:
    # The embedded engine: `tallyvec engine start`.
    local:
      type: spark
      method: thrift
      host: 127.0.0.1
      port: "{{ env_var('TALLYVEC_PORT', '10000') | int }}"
      user: tallyvec
      schema: "{{ env_var('TALLYVEC_SCHEMA', 'tallyvec') }}"
      threads: 4
      # The server holds each poll open until the query ends, so there is no need to sleep.
      poll_interval: 0
      query_retries: 0

    # Any Spark Thrift server. The job reaches the same cluster through SPARK_REMOTE.
    cluster:
      type: spark
      method: thrift
      host: "{{ env_var('TALLYVEC_HOST') }}"
      port: "{{ env_var('TALLYVEC_PORT', '10000') | int }}"
      user: "{{ env_var('TALLYVEC_USER', 'tallyvec') }}"
      auth: "{{ env_var('TALLYVEC_AUTH', 'NONE') }}"
      password: "{{ env_var('DBT_ENV_SECRET_TALLYVEC_PASSWORD', '') or 'None' | as_native }}"
      schema: "{{ env_var('TALLYVEC_SCHEMA', 'tallyvec') }}"
      # TLS is on by default where a password goes to another host. tallyvec's commands then verify the server's
      # certificate, against TALLYVEC_SSL_CA_FILE if that is set. Plain dbt cannot verify it.
      use_ssl: >-
        {{ env_var('TALLYVEC_SSL') | lower != 'false' if env_var('TALLYVEC_SSL', '')
        else env_var('DBT_ENV_SECRET_TALLYVEC_PASSWORD', '') != ''
        and env_var('TALLYVEC_HOST') | lower not in ['localhost', '127.0.0.1', '::1'] }}
      threads: 4
      poll_interval: 0
