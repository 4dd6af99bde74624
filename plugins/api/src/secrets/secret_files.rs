//! Files whose name says that they hold a secret and nothing else: private keys, `.pgpass`, Rails'
//! `master.key`, and the files of one value that Docker and systemd hand to a service.

use std::path::Path;

use super::kinds::PRIVATE_KEY;
use super::names::{self, Naming};
use super::{KnownValues, Reach, Scanner, dotenv, values};

const PASSWORD_TABLES: &[&str] = &[".pgpass", "pgpass.conf"];
const SECRET_FOLDERS: &[&str] = &["secrets", ".secrets", "credentials"];
const LONGEST_VALUE: usize = 4 << 10;

/// Whether the file is read even though no call has named it.
pub fn is_sought(path: &Path) -> bool {
    let name = dotenv::file_name(path);
    if PASSWORD_TABLES.contains(&name) {
        return true;
    }
    let has_plain_ending = path
        .extension()
        .is_none_or(|ending| ending == "txt" || ending == "key");
    let is_set_apart = path
        .parent()
        .is_some_and(|folder| SECRET_FOLDERS.contains(&dotenv::file_name(folder)));
    has_plain_ending && (is_set_apart || names::judge(name_of_value(path)) >= Naming::Credential)
}

/// Whether the file may hold a private key. A project may have hundreds, so these are read only
/// when they are named.
pub fn is_key_file(path: &Path) -> bool {
    let name = dotenv::file_name(path);
    name.starts_with("id_") && !name.contains('.')
        || [".pem", ".key", ".p8"]
            .iter()
            .any(|end| name.ends_with(end))
}

/// Adds the secrets of one file.
pub fn learn(path: &Path, text: &str, known: &mut KnownValues) {
    let name = dotenv::file_name(path);
    let content = text.trim();
    if PASSWORD_TABLES.contains(&name) {
        for password in text.lines().filter_map(password_in_row) {
            for reading in [
                password,
                &password.replace("\\:", ":").replace("\\\\", "\\"),
            ] {
                known.add(name, reading, Reach::of(reading));
            }
        }
    } else if content.len() <= LONGEST_VALUE && !content.contains(char::is_whitespace) {
        if dotenv::is_secret(name_of_value(path), content) {
            known.add(name, content, Reach::of(content));
        }
    } else {
        // Once its lines are known, any part of a key is hidden, and not only one with its first or
        // last line.
        for key in Scanner::default()
            .find(text)
            .into_iter()
            .filter(|finding| finding.kind == PRIVATE_KEY)
        {
            for line in text[key.range]
                .lines()
                .filter(|line| line.len() >= 16 && !line.contains(' '))
            {
                known.add(PRIVATE_KEY, line, Reach::Anywhere);
            }
        }
    }
}

fn name_of_value(path: &Path) -> &str {
    dotenv::file_name(path).trim_end_matches(".txt")
}

/// The last field of `host:port:database:user:password`.
fn password_in_row(row: &str) -> Option<&str> {
    let password = row.splitn(5, ':').nth(4)?.trim();
    (!row.starts_with('#') && !values::is_reference(password)).then_some(password)
}
