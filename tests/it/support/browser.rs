//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --no-proxy-server --remote-debugging-pipe";

/// One page. Closed when dropped.
pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    calls: u64,
    session: Option<Value>,
    /// Uncaught exceptions, and what the page's security policy refused.
    pub errors: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// `None` unless `JOINFLOW_CHROMIUM` names the program.
    pub fn start() -> Option<Self> {
        let (program, profile) =
            (std::env::var_os("JOINFLOW_CHROMIUM")?, tempfile::tempdir().unwrap());
        let mut command = Command::new("sh");
        // It reads calls from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]).arg(program);
        command.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}", profile.path().display()));
        // It does not start as root with its sandbox.
        // SAFETY: `geteuid` touches no memory.
        command.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { child, answers, calls: 0, session: None, errors: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        Some(browser)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium ended during {method}");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.errors.push(message);
            }
        }
    }

    pub fn resize(&mut self, width: u32) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn holds(&mut self, expression: &str) {
        super::watch::until(|| (self.evaluate(expression), expression), (json!(true), expression));
    }

    /// Waits for an element with this text, and clicks it as a user would, with the focus on it.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        self.holds(&format!(
            "[...document.querySelectorAll({selector:?})].some(it => it.textContent.includes({text:?}) \
             && (it.focus(), it.click(), true))"
        ));
    }

    /// Replaces the text of a field.
    pub fn type_in(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!(
            "{{ const it = document.querySelector({selector:?}); it.focus(); it.select(); }}"
        ));
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn press(&mut self, key: &str) {
        let text = if key == "Enter" { "\r" } else { "" };
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
    }

    /// Waits until the element shows each of `phrases`.
    #[track_caller]
    pub fn shows(&mut self, selector: &str, phrases: &[&str]) {
        let lacking = || {
            let text = self.evaluate(&format!("document.querySelector({selector:?})?.innerText"));
            let text = text.as_str().unwrap_or_default();
            let lacking = phrases.iter().find(|phrase| !text.contains(*phrase));
            lacking.map(|phrase| format!("`{phrase}` is not in {text:?}; {:?}", self.errors))
        };
        super::watch::until(lacking, None);
    }
}

impl Drop for Browser {
    /// It ends when its pipe is closed.
    fn drop(&mut self) {
        self.child.stdin = None;
        _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        _ = self.child.wait();
    }
}
