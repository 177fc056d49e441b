{{ config(materialized='view', enabled=project_name == 'tallyvec') }}

with transactions as (

    select * from {{ source('complete_journey', 'transactions') }}

),

products as (

    select * from {{ source('complete_journey', 'products') }}

),

redeemers as (

    select distinct household_id from {{ source('complete_journey', 'coupon_redemptions') }}

)

select
    transactions.household_id,
    transactions.basket_id,
    transactions.transaction_timestamp as purchased_at,
    transactions.week,
    transactions.store_id,
    transactions.product_id,
    products.manufacturer_id,
    products.department,
    products.product_category,
    products.product_type,
    transactions.sales_value,
    transactions.coupon_disc,
    if(redeemers.household_id is null, 0, 1) as redeemed
from transactions
-- Some purchases are of products that the catalogue lacks.
left join products on transactions.product_id = products.product_id
left join redeemers on transactions.household_id = redeemers.household_id
