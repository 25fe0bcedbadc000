//! Windows. `unix.rs` says what each function is for.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::windows::fs::FileExt;
use std::path::Path;
use std::process::Command;

/// This and `read_at` move the whole buffer or fail, for a file on a local disk.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    match file.seek_write(bytes, offset)? == bytes.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::WriteZero.into()),
    }
}

pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    match file.seek_read(bytes, offset)? == bytes.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub fn punch_hole(_: &File, _offset: u64, _length: u64) {}

/// NTFS keeps a journal of names.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// A file takes the rights of its folder, and the user's data folder is private.
pub(crate) fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    options
}

pub fn private_folder() -> DirBuilder {
    DirBuilder::new()
}

pub fn is_anothers(_: &Path) -> io::Result<bool> {
    Ok(false)
}

/// There is no such group, so only the process itself is ever killed.
pub fn lead_a_group(_: &mut Command) {}

pub fn stop_group(_leader: u32) -> bool {
    false
}

pub fn kill_group(_leader: u32) {}

pub fn on_stop_signal(stop: impl FnMut() + Send + 'static) -> io::Result<()> {
    ctrlc::set_handler(stop).map_err(io::Error::other)
}
