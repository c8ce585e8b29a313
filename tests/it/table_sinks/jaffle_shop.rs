//! dbt's `customers` model of the jaffle shop stays right while its orders change. The test uses the
//! public data set where JOINFLOW_PUBLIC_DATA names it, and rows of the same form elsewhere.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::watch::until;
use crate::support::{Project, table};

const TOPOLOGY: &str = "
source.customers = { path = 'customers', settle = '0s' }
source.payments = { path = 'payments', settle = '0s', corrections = true }
source.orders = { path = 'orders', settle = '0s', corrections = true, on_delete = 'withdraw' }
sink.customers = { input = 'final', path = 'customers.csv' }
sink.parts = { input = 'final', path = 'parts' }

[aggregate.customer_orders]
input = 'orders'
group_by = 'user_id'
select = ['min(order_date) AS first_order', 'max(order_date) AS most_recent_order', 'count(id) AS number_of_orders']

[join.paid]
left = 'payments'
right = 'orders'
left_on = 'order_id'
right_on = 'id'
kind = 'left'
match = 'all'
select = ['user_id AS payer', 'amount / 100 AS amount']

[aggregate.customer_payments]
input = 'paid'
group_by = 'payer'
select = 'CAST(sum(amount) AS INTEGER) AS total_amount'

[join.with_orders]
left = 'customers'
right = 'customer_orders'
left_on = 'id'
right_on = 'user_id'
kind = 'left'
match = 'all'

[join.final]
left = 'with_orders'
right = 'customer_payments'
left_on = 'id'
right_on = 'payer'
kind = 'left'
match = 'all'
select = ['id AS customer_id', 'first_name', 'last_name', 'first_order', 'most_recent_order', 'number_of_orders', 'total_amount AS customer_lifetime_value']
";
const ORDERS: &str = "id,user_id,order_date,status";

type Rows = Vec<Vec<String>>;

/// Gives the public file of this name, or else the stand-in.
fn seed(name: &str, stand_in: String) -> String {
    let public = |folder| Path::new(&folder).join(format!("jaffle_shop/raw_{name}.csv"));
    let public = std::env::var_os("JOINFLOW_PUBLIC_DATA").map(public);
    public.map_or(stand_in, |path| std::fs::read_to_string(path).unwrap())
}

fn cells(text: &str) -> Rows {
    text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

fn model(customers: &Rows, payments: &Rows, orders: &BTreeMap<String, Rows>) -> Vec<String> {
    let describe = |customer: &Vec<String>| {
        let own = Vec::from_iter(orders.values().flatten().filter(|order| order[1] == customer[0]));
        let dates = own.iter().map(|order| order[2].clone());
        let paid = own.iter().flat_map(|order| payments.iter().filter(|it| it[1] == order[0]));
        let dollars = paid.map(|payment| payment[3].parse::<u64>().unwrap() / 100);
        let results = [
            dates.clone().min(),
            dates.max(),
            (!own.is_empty()).then(|| own.len().to_string()),
            dollars.reduce(|sum, more| sum + more).map(|sum| sum.to_string()),
        ];
        [&customer[..], &results.map(Option::unwrap_or_default)].concat().join(",")
    };
    let mut rows = Vec::from_iter(customers.iter().map(describe));
    rows.sort();
    rows
}

#[test]
fn the_customers_model_follows_orders_that_are_added_corrected_and_removed() {
    let customers =
        seed("customers", table("id,first_name,last_name", 40, |at| format!("{at},A{at},B.")));
    let payment = |at| format!("{at},{},coupon,{}00", at * 7 % 99, 1 + at % 30);
    let payments = seed("payments", table("id,order_id,payment_method,amount", 113, payment));
    let order = |at| format!("{at},{},2018-0{}-{},placed", at * at % 37, 1 + at / 25, 10 + at % 19);
    let mut months: BTreeMap<String, Rows> = BTreeMap::new();
    for order in cells(&seed("orders", table(ORDERS, 99, order))) {
        months.entry(format!("orders/{}.csv", &order[2][..7])).or_default().push(order);
    }
    let project = Project::new();
    project.write("t.toml", TOPOLOGY).write("orders/.keep", "");
    project.write("customers/all.csv", &customers).write("payments/all.csv", &payments);
    let (customers, payments, mut orders) = (cells(&customers), cells(&payments), BTreeMap::new());
    let watching = project.watch();
    let send = |orders: &mut BTreeMap<String, Rows>, name: &str, rows: Rows| {
        project.deliver(name, table(ORDERS, rows.len(), |at| rows[at].join(",")));
        orders.insert(name.into(), rows);
        for place in ["customers.csv", "parts"] {
            assert_eq!(project.rows(place), model(&customers, &payments, orders));
        }
    };
    for (name, rows) in &months {
        send(&mut orders, name, rows.clone());
    }

    // January loses its first orders, and one of its others was another customer's, on another day.
    let mut january = months["orders/2018-01.csv"][3..].to_vec();
    (january[0][1], january[0][2]) = ("5".into(), "2017-12-31".into());
    send(&mut orders, "orders/2018-01.csv", january);

    project.joinflow(&["withdraw", "t.toml", "orders/2018-02.csv"]).exits(0);
    std::fs::remove_file(project.path("orders/2018-04.csv")).unwrap();
    orders.retain(|name, _| !name.contains("-02") && !name.contains("-04"));
    until(|| project.rows("customers.csv"), model(&customers, &payments, &orders));
    watching.stop();
    assert_eq!(project.rows("parts"), model(&customers, &payments, &orders));

    let _watching = project.watch();
    send(&mut orders, "orders/2018-01.csv", months["orders/2018-01.csv"].clone());
}
