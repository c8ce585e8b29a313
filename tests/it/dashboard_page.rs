//! The dashboard in a real browser.

use serde_json::json;

use crate::dashboard::address;
use crate::pending::{LOOKUP, shop};
use crate::support::browser::Browser;

const KEY: &str = "<img src=x onerror=window.hit=1>&amp;";
const FILE: &str = "orders/<svg onload=window.hit=1><u>.csv";

#[test]
fn the_page_follows_a_watch_and_shows_markup_as_text() {
    let Some(mut page) = Browser::start() else { return };
    let project =
        shop(&format!("{LOOKUP}\n[sink.'<u>lost']\ninput = 'named.unmatched'\npath = 'lost'"));
    project.write("s.toml", "listen = 0\ntoken = 'sesame'");
    let watching = project.spawn_watch(&["--config", "s.toml"]);
    let url = format!("http://me:sesame@{}/", address(&watching));
    page.resize(1280);
    page.call("Page.navigate", json!({"url": url}));
    page.shows("#graph", &["orders", "users", "named", "<u>lost"]);
    page.shows("#waiting", &["No row is waiting"]);

    project.deliver("users/u.csv", "user_id,name\n72,Ada\n");
    project.deliver(FILE, format!("id,user_id\n1,{KEY}\n2,0072\n3,72\n<u>4\n"));
    project.move_in("users/<u>.csv", "user_id,name\n1,\"open\n").wait("users/<u>.csv").exits(3);
    page.shows("#waiting", &[KEY, &format!("{FILE}:2"), "users has 72", "regexp_replace(user_id"]);
    page.shows("#held", &["users/<u>.csv", "never closes"]);
    page.shows("#rejects", &[&format!("{FILE}:5"), "<u>4"]);
    page.shows("#graph .join", &["1 out", "2 waiting"]);
    page.shows("#load", &["named", "#0"]);
    assert_eq!(page.evaluate("document.querySelectorAll('.edge').length"), 4);
    assert_eq!(page.evaluate("document.querySelectorAll('.chart .line').length"), 3);

    page.evaluate("document.querySelector('#key').focus()");
    page.call("Input.insertText", json!({"text": KEY}));
    page.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "Enter", "text": "\r"}));
    page.shows("#answer", &[KEY, &format!("{FILE}:2"), "users has no row with this key"]);
    page.evaluate("[...document.querySelectorAll('a.key')].find(a => a.text == '0072').click()");
    page.shows("#answer", &["users/u.csv:2", "Ada", "leading zeros"]);

    page.resize(360);
    page.shows("#graph.down", &["named"]);
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    let injected = "window.hit ?? document.querySelectorAll('main img, u, [onload]').length";
    assert_eq!(page.evaluate(injected), 0);
    let foreign = "performance.getEntriesByType('resource')
        .filter(entry => new URL(entry.name).origin != location.origin).length";
    assert_eq!(page.evaluate(foreign), 0);

    watching.stop();
    page.shows("#state", &["Not connected"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

#[test]
#[cfg(feature = "cluster")]
fn the_first_process_shows_the_whole_cluster() {
    let Some(mut page) = Browser::start() else { return };
    let (project, peers) = (shop(LOOKUP), crate::support::cluster::Peers::new(2));
    project.write("users/u.csv", "user_id,name\n1,Ada\n");
    project.write(
        "orders/a.csv",
        crate::support::table("id,user_id", 100, |row| format!("{row},{row}")),
    );
    let mut running =
        peers.start(|| project.command(&["watch", "t.toml", "--listen", "0", "--workers", "1"]));
    page.call("Page.navigate", json!({"url": format!("http://{}/", address(&running[0]))}));
    page.shows("#processes", &[&peers.0[0], &peers.0[1], "present"]);
    page.shows("#graph .join", &["1 out", "99 waiting"]);
    page.shows("#load", &["#0", "#1"]);
    running.pop().unwrap().stop();
    page.shows("#state", &[&format!("Waiting for {}", peers.0[1])]);
    page.shows("#processes", &["missing"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}
