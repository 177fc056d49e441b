sources:
  - name: households
    description: The tables that the tallyvec job writes for the feature set `households`.
    schema: '{{ target.schema }}'
    config:
      enabled: "{{ project_name == 'tallyvec' }}"
    tables:
      - name: households__vectors
        description: One row per entity, with Spark ML vectors. Read it with Spark; Thrift cannot return vectors.
      - name: households__embeddings
        description: One row per entity, with its PCA scores as an array.
      - name: households__features
        description: One row per position of the `features` vector.
      - name: households__components
        description: One row per principal component, with its variance.
      - name: households__loadings
        description: One row per component and position, with its weight.
      - name: households__drift
        description: One row per column, with how far its levels have moved since the fit.
