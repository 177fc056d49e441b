name: tallyvec
version: 0.3.0
config-version: 2
require-dbt-version: [">=1.11.0", "<2.0.0"]
profile: tallyvec

model-paths: [models]
macro-paths: [macros]
test-paths: [tests/dbt]

flags:
  send_anonymous_usage_stats: false

vars:
  # The demo. Its models are off where tallyvec is installed as a package.
  tallyvec_feature_sets:
    households:
      from: stg_purchases
      entity: [household_id]
      categorical:
        product_id:
          names: {from: {source: complete_journey, table: products}, level: product_id, name: product_type}
        store_id:
        manufacturer_id:
        department:
        product_category:
        product_type:
      sum: [sales_value]
      count: [product_id]
      count_distinct: [basket_id]
      label: redeemed
      pca: {components: 50}
