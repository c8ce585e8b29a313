//! Looks a password up in libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::path::PathBuf;

#[derive(Clone)]
pub struct Query {
    /// The default is `~/.pgpass`.
    pub file: Option<PathBuf>,
    pub host: String,
    pub port: String,
    pub database: String,
    pub user: String,
}

impl Query {
    /// Like libpq, this passes over a file that others can read.
    pub fn find(&self) -> Option<String> {
        let file = self.file.clone().or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
            tracing::warn!(
                "{} is ignored, since others can read it; run chmod 600 on it",
                file.display()
            );
            return None;
        }
        std::fs::read_to_string(file).ok()?.lines().find_map(|line| self.password_in(line))
    }

    fn password_in(&self, line: &str) -> Option<String> {
        let (mut fields, mut letters) = (vec![String::new()], line.chars());
        while let Some(letter) = letters.next() {
            match letter {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(letters.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(letter),
            }
        }
        if fields[0] == "localhost" && self.host.starts_with('/') {
            fields[0].clone_from(&self.host);
        }
        let wanted = [&self.host, &self.port, &self.database, &self.user];
        let matches =
            fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    }
}
