//! Opening the file safely, and bringing it up to date.
//!
//! Home directories on clusters are often NFS, where the shared memory that WAL needs does not
//! work between machines. So the file keeps a rollback journal, which takes only file locks.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction, TransactionBehavior};

use crate::error::Cause;
use crate::{Error, SourceKey};

/// The file's version is the number of these that it has had. A released one never changes.
pub(crate) const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
    include_str!("../migrations/4.sql"),
];
/// "qlen", which tells our file from another program's.
const APPLICATION_ID: i32 = 0x716c_656e;
const WRITERS_PATIENCE: Duration = Duration::from_secs(60);
/// A query would rather answer without a forecast than wait for a writer.
const READERS_PATIENCE: Duration = Duration::from_secs(2);

pub struct History {
    path: PathBuf,
    connection: Connection,
}

impl History {
    /// For writing: makes the file if there is none, checks all of it, and migrates it.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let create = || {
            path.parent().map(fs::create_dir_all).transpose()?;
            // Job names are private where the scheduler hides them. A file that exists is left to SQLite,
            // since closing it here would drop the locks of this process's other connections.
            match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
                Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => return Err(cause.into()),
                _ => {}
            }
            let mut connection = connect(path, WRITERS_PATIENCE)?;
            version(&connection)?;
            let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(Cause::Damaged(verdict.replace('\n', " ")));
            }
            migrate(&mut connection, &MIGRATIONS)?;
            Ok(connection)
        };
        Self::of(path, create())
    }

    /// For queries; `None` if nothing has been kept yet.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        if !path.exists() {
            return Ok(None);
        }
        let mut history = Self::of(path, connect(path, READERS_PATIENCE))?;
        match history.read(version)? {
            0 => return Ok(None),
            old if old < MIGRATIONS.len() => history = Self::create(path)?,
            _ => {}
        }
        Ok(Some(history))
    }

    fn of(path: &Path, connection: Result<Connection, Cause>) -> Result<Self, Error> {
        let path = path.to_owned();
        match connection {
            Ok(connection) => Ok(Self { path, connection }),
            Err(cause) => Err(Error { path, cause }),
        }
    }

    pub(crate) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, Cause>) -> Result<T, Error> {
        query(&self.connection).map_err(|cause| Error { path: self.path.clone(), cause })
    }

    /// All or nothing. `change` is given the source's id, which is made if the source is new.
    pub(crate) fn write<T>(
        &mut self,
        key: &SourceKey,
        change: impl FnOnce(&Transaction, i64) -> Result<T, Cause>,
    ) -> Result<T, Error> {
        let write = || {
            // Taking the lock first lets two writers queue instead of failing half-way.
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute(
                "INSERT OR IGNORE INTO sources (kind, name) VALUES (?, ?)",
                (&key.kind, &key.name),
            )?;
            let result = change(&transaction, source_id(&transaction, key)?.unwrap_or_default())?;
            transaction.commit()?;
            Ok(result)
        };
        write().map_err(|cause| Error { path: self.path.clone(), cause })
    }
}

pub(crate) fn source_id(connection: &Connection, key: &SourceKey) -> Result<Option<i64>, Cause> {
    let query = "SELECT id FROM sources WHERE kind = ? AND name = ?";
    Ok(connection.query_row(query, (&key.kind, &key.name), |row| row.get(0)).optional()?)
}

/// Even a reader opens for writing, so that it can roll back what a killed writer left.
fn connect(path: &Path, patience: Duration) -> Result<Connection, Cause> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(patience)?;
    connection.pragma_update(None, "synchronous", "EXTRA")?;
    Ok(connection)
}

fn version(connection: &Connection) -> Result<usize, Cause> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| {
        Ok((row.get::<_, i32>(0)?, row.get::<_, u32>(1)? as usize, row.get::<_, u32>(2)?))
    })? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version, _) if version <= MIGRATIONS.len() => Ok(version),
        (APPLICATION_ID, version, _) => Err(Cause::Newer(version)),
        _ => Err(Cause::Foreign),
    }
}

fn migrate(connection: &mut Connection, migrations: &[&str]) -> Result<(), Cause> {
    if version(connection)? == migrations.len() {
        return Ok(());
    }
    // Another process may have done it while this one waited for the lock.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &migrations[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_version_one() -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection, &MIGRATIONS[..1]).unwrap();
        connection.execute("INSERT INTO sources (kind, name) VALUES ('slurm', 'lab')", []).unwrap();
        connection
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn opening_the_file_again_keeps_the_locks_on_it() {
        use std::os::unix::fs::MetadataExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.db");
        let writer = History::create(&path).unwrap();
        writer.connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        drop(History::create(&path).unwrap());
        let inode = format!(":{} ", path.metadata().unwrap().ino());
        let locks = fs::read_to_string("/proc/locks").unwrap();
        assert!(locks.lines().any(|lock| lock.contains("WRITE") && lock.contains(&inode)), "{locks}");
    }

    #[test]
    fn a_file_of_the_first_version_keeps_its_samples() {
        let mut connection = at_version_one();
        connection
            .execute("INSERT INTO pool_samples VALUES (1, 300, 'gpu', 8, 8, 6, 2, 3, 4, 60, NULL)", [])
            .unwrap();
        for _ in 0..2 {
            migrate(&mut connection, &MIGRATIONS).unwrap();
        }
        let query =
            "SELECT pool, busy, oldest_wait_s, (SELECT count(*) FROM share_samples) FROM pool_samples";
        let row = connection.query_row(query, [], |row| <(String, i64, i64, i64)>::try_from(row));
        assert_eq!(row.unwrap(), ("gpu".into(), 6, 60, 0));
    }

    #[test]
    fn a_migration_that_fails_changes_nothing() {
        let mut connection = at_version_one();
        assert!(migrate(&mut connection, &[MIGRATIONS[0], "DELETE FROM sources; not sql"]).is_err());
        assert_eq!(version(&connection).unwrap(), 1);
        assert_eq!(connection.query_row("SELECT count(*) FROM sources", [], |row| row.get(0)), Ok(1));
    }
}
