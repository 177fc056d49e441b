unit_tests:
  - name: purchases_of_unknown_products_are_kept
    model: stg_purchases
    given:
      - input: source('complete_journey', 'transactions')
        rows: [{household_id: 1, product_id: 10}, {household_id: 2, product_id: 11}]
      - input: source('complete_journey', 'products')
        rows: [{product_id: 10, department: DELI}]
      - input: source('complete_journey', 'coupon_redemptions')
        rows: [{household_id: 1}, {household_id: 1}]
    expect:
      rows:
        - {household_id: 1, department: DELI, redeemed: 1}
        - {household_id: 2, department: null, redeemed: 0}

  - name: collected_fills_nulls_and_counts_only_values
    model: households__collected
    overrides:
      macros:
        # A unit test's input is no table, so its types are given here.
        tallyvec._read_source_columns:
          household_id: {type: bigint}
          basket_id: {type: bigint}
          product_id: {type: bigint}
          store_id: {type: bigint}
          manufacturer_id: {type: bigint}
          department: {type: string}
          product_category: {type: string}
          product_type: {type: string}
          sales_value: {type: double}
          redeemed: {type: int}
    given:
      - input: ref('stg_purchases')
        rows:
          - {household_id: 1, basket_id: 7, department: MEAT, sales_value: 1.5}
          - {household_id: 1, basket_id: 7, department: null, sales_value: 2}
          - {household_id: 1, basket_id: null, department: DELI, sales_value: null}
    expect:
      rows:
        - household_id: 1
          collected_department: array("DELI", "MEAT", "NULL_VALUE")
          sum_sales_value: 3.5
          distinct_basket_id: 1

  - name: levels_count_events_and_entities
    model: households__levels
    overrides:
      macros:
        tallyvec._read_source_columns:
          product_id: {type: bigint}
          product_type: {type: string}
    given:
      - input: source('complete_journey', 'products')
        rows: [{product_id: 10, product_type: TEA}]
      - input: ref('households__collected')
        format: sql
        rows: >
          select levels as collected_department, none as collected_product_id, none as collected_store_id,
          none as collected_manufacturer_id, none as collected_product_category, none as collected_product_type,
          1 as label
          from (select explode(array(array('a', 'a', 'b'), array('a'))) as levels, array_remove(array(''), '') as none)
    expect:
      rows:
        - {column_name: department, level: a, events: 3, entities: 2}
        - {column_name: department, level: b, events: 1, entities: 1}

  - name: label_percent_is_a_share_of_the_labels_events
    model: households__entity_labels
    given:
      - input: ref('households__collected')
        format: sql
        rows: select * from values (1, 0, 1), (2, 0, 3), (3, null, 2) as t (household_id, label, events)
    expect:
      rows:
        - {household_id: 1, label_percent: 0.25}
        - {household_id: 2, label_percent: 0.75}
        - {household_id: 3, label_percent: 1}
