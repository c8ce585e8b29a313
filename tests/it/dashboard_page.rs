//! The dashboard in a real browser.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::dashboard::address;
use crate::pending::{LOOKUP, shop};
use crate::support::browser::Browser;
use crate::support::watch::{Watching, until};
use crate::support::{Project, table};

const KEY: &str = "<img src=x onerror=window.hit=1>&amp;";
const FILE: &str = "orders/<svg onload=window.hit=1><u>.csv";
const REVENUE: &str = "
    [aggregate.by_name]
    input = 'named'
    group_by = 'name'
    select = 'sum(amount) AS revenue'
    [sink.revenue]
    input = 'by_name'
    path = 'revenue.csv'";

/// Starts a watch whose folders exist, and opens its page.
fn watch_in(page: &mut Browser, project: &Project) -> Watching {
    project.write("orders/.keep", "").write("users/.keep", "");
    let watching = project.spawn_watch(&["--listen", "0"]);
    page.resize(1280);
    page.open(&format!("http://{}/", address(&watching)));
    watching
}

fn has_focus(selector: &str) -> String {
    format!("document.activeElement.matches({selector:?})")
}

#[test]
fn the_page_follows_a_watch_and_shows_markup_as_text() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(&format!("{LOOKUP}\n[sink.'<u>all']\ninput = 'orders'\npath = 'all'"));
    let watching = watch_in(&mut page, &project);
    page.shows("#graph", &["orders", "users", "named", "<u>all"]);
    page.shows("#waiting", &["No row is waiting"]);
    page.shows("#deliveries", &["No file has come yet"]);

    project.deliver("users/u.csv", "user_id,name\n72,Ada\n");
    project.deliver(FILE, format!("id,user_id\n1,{KEY}\n2,0072\n3,72\n<u>4\n"));
    project.move_in("users/<u>.csv", "user_id,name\n1,\"open\n").wait("users/<u>.csv").exits(3);
    page.shows("#waiting", &[KEY, &format!("{FILE}:2"), "users has 72", "regexp_replace(user_id"]);
    page.shows("#held", &["users/<u>.csv", "never closes", "quote = \"none\""]);
    page.shows("#rejects", &[&format!("{FILE}:5"), "<u>4"]);
    page.shows("#deliveries", &[FILE, "1 rejected", "users/u.csv", "users/<u>.csv", "held"]);
    page.click("#graph a", "<u>all");
    page.shows("#results", &[KEY, "0072"]);
    page.shows("#graph .join", &["1 out", "2 waiting"]);
    page.shows("#load", &["named", "#0"]);
    page.holds("document.querySelector('#charts').scrollIntoView(), document.querySelectorAll('.chart .line').length == 3");
    assert_eq!(page.evaluate("document.querySelectorAll('.edge').length"), 4);

    page.type_in("#key", KEY);
    page.press("Enter");
    page.shows("#answer", &[KEY, &format!("{FILE}:2"), "waiting"]);
    page.click("a.key", "0072");
    page.shows("#answer", &["users/u.csv:2", "Ada", "leading zeros"]);

    assert_eq!(page.evaluate("document.body.innerText.includes('`')"), false);
    let injected = "window.hit ?? document.querySelectorAll('main img, u, [onload]').length";
    assert_eq!(page.evaluate(injected), 0);
    let foreign = "performance.getEntriesByType('resource')
        .filter(entry => new URL(entry.name).origin != location.origin).length";
    assert_eq!(page.evaluate(foreign), 0);

    watching.stop();
    page.shows("#alarm", &["Not connected", "as of"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

#[test]
fn the_first_screen_has_the_files_the_numbers_and_a_row_s_path() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(&format!("{LOOKUP}\n{REVENUE}"));
    project.move_in("users/u.csv", "user_id,name\n7,Ada\n");
    for day in 10..24 {
        project
            .move_in(&format!("orders/{day}.csv"), format!("id,user_id,amount\nA{day},7,1.50\n"));
    }
    let _watching = watch_in(&mut page, &project);
    page.shows("#results", &["Current table", "Ada", "21.00", "as of"]);
    project.deliver("orders/late.csv", "id,user_id,amount\nB1,8,5\n");
    page.shows("#deliveries tbody tr", &["orders/late.csv", "read"]);
    page.holds("['#key', '#deliveries td', '#results td'].every(it => document.querySelector(it).getBoundingClientRect().bottom < innerHeight)");
    page.click("#deliveries button", "Older");
    page.shows("#deliveries", &["orders/10.csv", "Page 2"]);
    page.type_in("#deliveries input", "S/13");
    page.holds("document.querySelectorAll('#deliveries tbody tr').length == 1");
    page.shows("#deliveries tbody", &["orders/13.csv"]);

    page.type_in("#key", "8");
    page.press("Enter");
    page.holds(&has_focus("#answer"));
    project.deliver("users/v.csv", "user_id,name\n8,Bo\n");
    page.shows("#answer", &["users/v.csv:2"]);
    page.type_in("#key", "B1");
    page.press("Enter");
    page.shows("#answer .verdict", &["orders/late.csv:2 is written to sink out"]);
    page.press("Escape");
    page.holds(&format!("document.querySelector('#answer').hidden && {}", has_focus("#key")));
    page.shows("#results", &["Bo"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

#[test]
fn a_search_shows_each_path_follows_the_row_and_fits_a_phone() {
    let Some(mut page) = Browser::start() else { return };
    let (project, long) = (shop(&format!("{LOOKUP}\n{REVENUE}")), "w".repeat(120));
    project.move_in(FILE, format!("id,user_id,amount,note\nA1,{KEY},5,{long}\nA1,7\n"));
    let _watching = watch_in(&mut page, &project);
    page.shows("#deliveries", &[FILE]);
    page.type_in("#key", "A1");
    page.press("Enter");
    page.shows("#answer .verdict", &["1 is rejected by source orders; 1 is waiting at join named"]);
    page.shows("#answer .last.warn", &["named waiting"]);
    page.shows("#answer", &[&format!("{FILE}:2"), &format!("a row of users with user_id {KEY}")]);
    page.holds("document.querySelectorAll('.node.on-path').length == 2");

    project.deliver(&format!("users/{long}.csv"), format!("user_id,name\n{KEY},<u>Bo\n"));
    let partner = format!("named matched with users/{long}.csv:2");
    page.shows("#answer", &[&partner, "out written", "group <u>Bo", "revenue written"]);
    page.holds("document.querySelectorAll('.node.on-path').length == 5");
    page.resize(360);
    page.holds(
        "innerWidth == 360 && [...document.querySelectorAll('#answer *')]
            .every(it => it.getBoundingClientRect().right <= innerWidth)",
    );
    let injected = "window.hit ?? document.querySelectorAll('main img, u, [onload]').length";
    assert_eq!(page.evaluate(injected), 0);

    project.rename(FILE, "gone.csv");
    page.click("#answer button", "Refresh");
    page.shows("#answer", &["Not searched", "moved or deleted"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

#[test]
fn long_lists_can_be_read_to_their_ends_and_say_what_is_gone() {
    let Some(mut page) = Browser::start() else { return };
    let (project, long) = (shop(LOOKUP), format!("{}end", "long ".repeat(200)));
    project.move_in(
        "orders/a.csv",
        table("id,user_id", 26, |row| format!("{row},k{row}\n{row}{long}")),
    );
    let _watching = watch_in(&mut page, &project);
    for (tile, card, step) in [("Rejected", "#rejects", "Older"), ("Waiting", "#waiting", "Newer")]
    {
        page.click(".tile", &format!("{tile} 26"));
        page.holds(&has_focus(card));
        for number in [2, 3] {
            page.click(&format!("{card} button"), step);
            page.shows(card, &[&format!("Page {number}")]);
        }
        page.holds(&format!("document.querySelectorAll('{card} :is(.raw, .key)').length == 6"));
        page.holds(&has_focus("[data-page=next][aria-disabled=true]"));
    }
    page.shows("#rejects", &[&long, "orders/a.csv:3 "]);
    page.holds(
        "[...document.querySelectorAll('.raw')].every(it => it.scrollWidth <= it.clientWidth)",
    );

    project.rename("t.rejects", "elsewhere");
    page.shows("#rejects", &["26 rejected rows can no longer be shown"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

#[test]
fn a_missing_folder_and_a_stopped_process_are_in_sight_everywhere() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(LOOKUP);
    let watching = watch_in(&mut page, &project);
    page.shows("#spoken", &["No problems"]);
    page.holds("(scrollTo(0, 1e5), scrollY > 0)");
    let warns = |text: &str| {
        format!(
            "document.title.includes('{text}') && document.querySelector('#spoken').textContent.includes('{text}') \
             && scrollY > 0 && document.elementFromPoint(200, 10).closest('#alarm')?.innerText.includes('{text}')"
        )
    };
    project.rename("orders", "away");
    page.holds(&warns("orders is missing").replace("textContent", "textContent.toLowerCase()"));
    project.rename("away", "orders");
    page.holds("document.querySelector('#alarm').hidden && document.title == 't.toml · joinflow'");
    watching.suspend();
    page.holds(&warns("Not answering"));
    watching.signal(libc::SIGCONT);
    page.shows("#state", &["Watching"]);
    let regions = "document.querySelectorAll('[aria-live], [role=status], [role=alert]').length";
    assert_eq!(page.evaluate(regions), 1);
}

#[test]
fn an_overdue_source_comes_first() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(LOOKUP);
    let expect = "path = 'orders'\nexpect = { within = '1s', per = 'store' }";
    project.write("t.toml", project.read("t.toml").replace("path = 'orders'", expect));
    project.move_in("orders/a.csv", "store,user_id\nOslo,1\n");
    let _watching = watch_in(&mut page, &project);
    page.shows("#overdue", &["orders: Oslo", "Its last file came"]);
    page.shows("#deliveries .sources", &["overdue"]);
    page.resize(360);
    page.holds(
        "{ const top = it => document.querySelector(it).getBoundingClientRect().top;
           innerWidth == 360 && ['#deliveries', '#results', '#graph'].every(it => top('#overdue') < top(it)) }",
    );
    page.click(".tile.bad", "Overdue");
    page.holds(&format!("{} && document.title.includes('overdue')", has_focus("#overdue")));
}

#[test]
fn a_large_graph_is_legible_at_any_width_and_its_edges_agree_after_a_restart() {
    let Some(mut page) = Browser::start() else { return };
    let branch = |n| {
        format!(
            "[map.orders_of_the_northern_region_{n}]\ninput = ['named', 'orders']\n\
             [sink.region_{n}]\ninput = 'orders_of_the_northern_region_{n}'\npath = 'out_by/region/northern/number_{n}'\n"
        )
    };
    let project = shop(&format!("{LOOKUP}\n{}{REVENUE}", String::from_iter((0..4).map(branch))));
    project.move_in("users/u.csv", "user_id,name\n7,Ada\n");
    project.move_in("orders/a.csv", "id,user_id,amount\n1,7,1\n2,7,1\n3,8,1\n").once(&[]).exits(0);
    let _watching = watch_in(&mut page, &project);
    page.shows("#graph .join", &["2 out"]);
    page.holds("[...document.querySelectorAll('.label')].map(it => it.textContent).sort().join() == '1,1,2,3,5,5,5,5'");
    for (width, shape) in [(1280, "across"), (1100, "across"), (360, "column")] {
        page.resize(width);
        page.shows(
            &format!("#graph.{shape}"),
            &["orders_of_the_northern_region_3", "out_by/region/northern/number_3"],
        );
        page.holds(&format!(
            "{{ const all = [...document.querySelectorAll('.node, .label rect')], boxes = all.map(it => it.getBoundingClientRect());
                const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
                innerWidth == {width} && document.documentElement.scrollWidth <= innerWidth
                && document.querySelectorAll('.node').length == 14 && all.every(it => it.scrollWidth <= it.clientWidth + 1)
                && boxes.every(a => boxes.every(b => a == b || !meet(a, b))) }}"
        ));
    }
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}

/// Gives the texts whose contrast with what lies behind them is below the 4.5 of WCAG AA.
const FAINT_TEXTS: &str = r#"{
    const pen = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
    const light = (colours) => {
        for (const colour of ['white', ...colours]) (pen.fillStyle = colour, pen.fillRect(0, 0, 1, 1));
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(it => it / 255)
            .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (it) => it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
    const hasText = (it) => [...it.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    const texts = [...document.querySelectorAll('body *')].filter(it => hasText(it) && it.checkVisibility());
    const isFaint = (it) => {
        const { color, fill } = getComputedStyle(it);
        const ratio = light([...behind(it), it instanceof SVGElement ? fill : color]) / light(behind(it));
        return Math.max(ratio, 1 / ratio) < 4.5;
    };
    texts.length > 50 && texts.filter(isFaint).map(it => it.textContent)
}"#;

#[test]
fn a_paused_answer_says_that_it_is_old_and_all_text_has_enough_contrast() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(&format!("{LOOKUP}\n{REVENUE}"));
    project.move_in("users/u.csv", "user_id,name\n7,Ada\n");
    project.move_in("orders/a.csv", "id,user_id,amount\nA1,7,1\nA1,8,2\nA1\n");
    project.move_in("users/open.csv", "user_id,name\n1,\"open\n");
    let _watching = watch_in(&mut page, &project);
    page.shows("#waiting", &["orders/a.csv:3"]);
    page.type_in("#key", "A1");
    page.press("Enter");
    page.shows("#answer .verdict", &["1 is waiting"]);
    page.click("button", "Pause");
    project.deliver("users/v.csv", "user_id,name\n8,Bo\n");
    page.shows("#answer", &["1 is waiting", "Old: as of"]);
    for scheme in ["light", "dark"] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        page.call("Emulation.setEmulatedMedia", features);
        until(|| page.evaluate(FAINT_TEXTS), json!([]));
    }
    page.click("#answer button", "Refresh");
    page.shows("#answer", &["users/v.csv:2"]);
}

/// Serves `server` below `prefix`, as a reverse proxy does, and gives the address to use.
fn reverse_proxy(server: String, prefix: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let relay = move |mut client: TcpStream, server: &str| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let mut head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(rest) = head.first().and_then(|line| line.strip_prefix(&format!("GET {prefix}/")))
        else {
            return client.write_all(b"HTTP/1.1 404 -\r\nconnection: close\r\n\r\n");
        };
        head[0] = format!("GET /{rest}");
        head.retain(|line| !line.starts_with("Connection:"));
        let mut upstream = TcpStream::connect(server)?;
        upstream
            .write_all(format!("{}\r\nConnection: close\r\n\r\n", head.join("\r\n")).as_bytes())?;
        io::copy(&mut upstream, &mut client).map(drop)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = server.clone();
            std::thread::spawn(move || relay(client, &server));
        }
    });
    address
}

#[test]
fn the_password_works_behind_a_reverse_proxy_and_below_a_prefix() {
    let Some(mut page) = Browser::start() else { return };
    let project = shop(LOOKUP);
    project.write("s.toml", "listen = 0\ntoken = 'sésame'");
    project.move_in("users/u.csv", "user_id,name\n7,Ada\n").move_in("orders/a.csv", "user_id\n7\n");
    let watching = project.spawn_watch(&["--config", "s.toml"]);
    for prefix in ["", "/jobs/shop"] {
        let proxy = reverse_proxy(address(&watching), prefix);
        let results = format!("GET {prefix}/api/sink?text=out");
        assert_eq!(crate::dashboard::request(&proxy, &results, &[]).0, 401);
        page.open(&format!("http://me:s%C3%A9same@{proxy}{prefix}/#key=7"));
        page.holds(&format!("location.host == '{proxy}'"));
        page.shows("#results", &["Ada"]);
        page.shows("#answer", &["users/u.csv:2"]);
    }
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
    page.open(&format!("http://{}/", address(&running[0])));
    page.shows("#processes", &[&peers.0[0], &peers.0[1], "present"]);
    page.shows("#graph .join", &["1 out", "99 waiting"]);
    page.shows("#load", &["#0", "#1"]);
    running.pop().unwrap().stop();
    page.shows("#state", &[&format!("Waiting for {}", peers.0[1])]);
    page.shows("#processes", &["missing"]);
    assert!(page.errors.is_empty(), "{:?}", page.errors);
}
