//! The operations on which durability rests. Tests make each of them fail in turn.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use crate::bail;
use crate::error::{FileError, Result};

/// Runs `operation`, and names `path` if it fails.
pub fn at<T>(path: &Path, operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    #[cfg(test)]
    super::tests::fail_if_due()?;
    operation().map_err(|cause| io::Error::new(cause.kind(), FileError { path: path.into(), cause }))
}

/// Makes a folder, and those above it, so that they outlast a power cut.
pub fn make_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    at(&path, || fs::create_dir_all(&path))?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

pub fn sync_file(path: &Path) -> io::Result<()> {
    at(path, || File::options().write(true).open(path)?.sync_all())
}

/// Makes the names in a folder durable. Windows has no call for this, and journals them by itself.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    at(path, || if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) })
}

/// Renames a file within its folder, durably.
pub fn rename(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    let to = folder.join(to);
    at(&to, || fs::rename(folder.join(from), &to))?;
    sync_folder(folder)
}

/// Keeps other runs out of `folder` until `file` is closed, as it is however the process ends.
pub fn lock(file: &File, folder: &Path) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!(Checkpoint, "another run is using '{}'; stop it first, or use a different folder", folder.display())
        }
        locked => Ok(at(folder, || Ok(locked?))?),
    }
}

/// A new file whose errors name it.
pub struct Draft<'a>(File, &'a Path);

impl<'a> Draft<'a> {
    pub fn create(path: &'a Path) -> io::Result<Self> {
        Ok(Self(at(path, || File::create(path))?, path))
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        at(self.1, || self.0.write(bytes))
    }

    /// Reaches the disk.
    fn flush(&mut self) -> io::Result<()> {
        at(self.1, || self.0.sync_all())
    }
}
