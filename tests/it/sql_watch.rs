//! Queries in `watch`: their results follow the files, and their state outlasts restarts.

use std::fs;

use crate::sql::{ORDERS, USERS, shop};
use crate::support::watch::{Watching, until};
use crate::support::{Outcome, Project, table};

const REVENUE: &str = "SELECT city, sum(amount) AS revenue
    FROM 'in/orders' LEFT JOIN 'users.csv' USING (user_id) GROUP BY ALL ORDER BY revenue DESC";

fn start(project: &Project, query: &str) -> Watching {
    let mut watching = Watching::start(project.command(&["sql", query, "-o", "t.csv", "--watch"]));
    until(|| watching.log().contains("watching") || watching.has_ended(), true);
    watching
}

fn once(project: &Project, query: &str, flags: &[&str]) -> Outcome {
    project.joinflow(&[&["sql", query, "-o", "t.csv", "--watch", "--once"], flags].concat())
}

fn result(project: &Project) -> String {
    fs::read_to_string(project.path("t.csv")).unwrap_or_default()
}

#[test]
fn the_result_follows_files_that_are_added_replaced_and_deleted() {
    let project = shop();
    let watching = start(&project, REVENUE);
    until(|| result(&project), "city,revenue\nRome,30.00\nOslo,20.00\n,4.25\n");
    project.deliver("in/orders/tuesday.csv", "order_id,user_id,amount\n5,7,100\n");
    assert_eq!(result(&project), "city,revenue\nOslo,120.00\nRome,30.00\n,4.25\n");
    project.deliver("users.csv", "user_id,name,city\n7,Ada,Bern\n8,Bo,Rome\n915,Cy,Rome\n");
    assert_eq!(result(&project), "city,revenue\nBern,120.00\nRome,34.25\n");
    fs::remove_file(project.path("in/orders/monday.csv")).unwrap();
    until(|| result(&project), "city,revenue\nBern,100\n");
    watching.stop();
}

#[test]
fn the_state_resumes_after_new_spacing_and_new_sizes() {
    let project = shop();
    let query = "SELECT city, count(*) AS n FROM 'in/orders' JOIN 'users.csv' USING (user_id) GROUP BY city";
    project.write(
        "in/orders/monday.csv",
        table("order_id,user_id", 200, |row| format!("{row},{}", row % 10)),
    );
    once(&project, query, &[]).exits(0);
    let joins =
        || project.status()["joins"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(joins(), ["query/orders join users"]);

    // The users are now the larger side, so a new plan would store the orders.
    project.append("users.csv", &table("9,Cy,Oslo", 3000, |row| format!("{},x,y", row + 10)));
    let respaced =
        format!("-- By city.\n{}", query.replace(' ', "\n  ").replace("SELECT", "select /* it */"));
    once(&project, &respaced, &[]).exits(0);
    assert_eq!(project.rows("t.csv"), ["Oslo,40", "Rome,20"]);
    assert_eq!(joins(), ["query/orders join users"]);
    assert_eq!(project.status()["sources"]["orders"]["rows"], 200);
}

#[test]
fn an_edit_that_the_state_does_not_fit_needs_a_rebuild() {
    let project = shop();
    once(&project, REVENUE, &[]).exits(0);
    let edited = REVENUE.replace("GROUP BY", "WHERE amount > 10 GROUP BY");
    once(&project, &edited, &[]).exits(2).says(&["--rebuild"]);
    assert_eq!(result(&project), "city,revenue\nRome,30.00\nOslo,20.00\n,4.25\n");
    once(&project, &edited, &["--rebuild"]).exits(0);
    assert_eq!(result(&project), "city,revenue\nRome,30.00\nOslo,12.50\n");
    once(&project, &edited.replace("DESC", "ASC"), &[]).exits(0);
    assert_eq!(result(&project), "city,revenue\nOslo,12.50\nRome,30.00\n");
}

#[test]
fn a_query_waits_for_first_files_and_for_no_more_than_its_names_need() {
    let project = Project::new();
    ["in/orders", "in/users"]
        .iter()
        .for_each(|folder| fs::create_dir_all(project.path(folder)).unwrap());
    let query = "SELECT order_id, city FROM 'in/orders' LEFT JOIN 'in/users' USING (user_id) WHERE amount > 10 ORDER BY 1";
    once(&project, query, &[]).exits(0).says(&["no file with a header yet"]);
    let watching = start(&project, query);
    assert_eq!(project.status()["running"], true);
    project.deliver("in/orders/monday.csv", ORDERS);
    assert_eq!(result(&project), "order_id,city\n1,\n2,\n");
    project.deliver("in/users/users.csv", USERS);
    assert_eq!(result(&project), "order_id,city\n1,Oslo\n2,Rome\n");
    watching.stop();
    once(&project, query, &[]).exits(0);
    assert_eq!(result(&project), "order_id,city\n1,Oslo\n2,Rome\n");
}

#[test]
fn a_query_over_streams_appends_unless_it_is_ordered() {
    let project = shop();
    let topology = r#"
        source.orders = { path = "in/orders", settle = "0s" }
        query.large.sql = "SELECT order_id FROM orders WHERE amount > 10"
        query.sorted.sql = "SELECT order_id FROM orders ORDER BY amount DESC"
        query.sums.sql = "SELECT user_id, sum(amount) FROM orders GROUP BY ALL"
        sink.large = { input = "large", path = "large.csv" }
        sink.sorted = { input = "sorted", path = "sorted.csv" }
        sink.sums = { input = "sums", path = "sums" }
    "#;
    project.write("t.toml", topology).once(&[]).exits(0);
    project.write("in/orders/tuesday.csv", "order_id,user_id,amount\n5,7,20\n").once(&[]).exits(0);
    assert_eq!(project.read("large.csv"), "order_id\n1\n2\n5\n");
    assert_eq!(project.read("sorted.csv"), "order_id\n2\n5\n1\n4\n3\n");
    assert_eq!(project.rows("sums"), ["7,40.00", "8,30.00", "915,4.25"]);
}

#[test]
fn why_names_the_parts_of_a_query() {
    let project = shop();
    once(&project, REVENUE, &[]).exits(0);
    let answer = project.joinflow(&["why", "t.toml", "915"]).exits(0).stdout;
    assert!(answer.contains("orders left join users"), "{answer}");
}
