//! Hides the passwords of connection strings and commands in a topology's text, which the state stores
//! and messages quote. Each byte becomes a `*`, so every span still fits. This goes by the text alone,
//! since the message about a topology that does not parse quotes it too.

use regex::bytes::Regex;

const CONNECTION: &str = r#"(?-u)postgres["']?\s*=\s*(?s:""".*?"""|'''.*?''')|postgres.*|command["']?\s*=\s*\[(?s:.*?)["'][\s,]*\]"#;
/// In each pattern, the group that matches is the password.
const PASSWORDS: [&str; 2] = [
    r#"(?-u)://(?:\$\{[^}\n]*\}|\$[^{:\s]|[^:/\s$"])*:((?:\\.|[^\s"\\])*|[^\n"'\\]*)@"#,
    r#"(?-u)password\s*=\s*(?:'((?:\\+.|[^'\\\n])*)'|((?:\\.|[^\s"\\])*[^\s"',}\]\\]))"#,
];

pub fn hide(text: &str) -> String {
    if !text.contains("postgres") && !text.contains("command") {
        return text.into();
    }
    let compile = |pattern| Regex::new(pattern).expect("the pattern is valid");
    let (passwords, mut hidden) = (PASSWORDS.map(compile), text.as_bytes().to_vec());
    for connection in compile(CONNECTION).find_iter(text.as_bytes()) {
        let found = passwords.iter().flat_map(|it| it.captures_iter(connection.as_bytes()));
        for password in found.filter_map(|groups| groups.get(1).or(groups.get(2))) {
            hidden[connection.start()..][password.range()].fill(b'*');
        }
    }
    String::from_utf8_lossy(&hidden).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passwords_are_hidden() {
        for (text, hidden) in [
            ("postgres = 'postgres://u:é@/@h:1/d'", "postgres = 'postgres://u:****@h:1/d'"),
            (
                "postgres = \"${U:-postgresql://${A:-a}:pw@h}\"",
                "postgres = \"${U:-postgresql://${A:-a}:**@h}\"",
            ),
            (
                "{ postgres = 'user=u password=pw', a = 1 }",
                "{ postgres = 'user=u password=**', a = 1 }",
            ),
            (
                "postgres = \"\"\"\npassword = 'p w'\"\"\"",
                "postgres = \"\"\"\npassword = '***'\"\"\"",
            ),
            (
                "postgres = \"postgres://h:1/d?password=pw",
                "postgres = \"postgres://h:1/d?password=**",
            ),
            ("postgres = 'postgres://a$b:p w@h/d'", "postgres = 'postgres://a$b:***@h/d'"),
            (
                "command = ['load',\n 'mysql://u:pw@h', 'password=pw']\nwhere = 'password = 1'",
                "command = ['load',\n 'mysql://u:**@h', 'password=**']\nwhere = 'password = 1'",
            ),
            ("postgres = 'postgres://u@h:1/d'\nwhere = 'password = 1'", ""),
        ] {
            assert_eq!(hide(text), if hidden.is_empty() { text } else { hidden });
        }
    }
}
