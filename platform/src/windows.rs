//! Windows. `unix.rs` says what each function is for.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::windows::fs::FileExt;
use std::path::Path;

use tokio::process::{Child, Command};
use win32job::{ExtendedLimitInfo, Job};

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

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

/// Windows locks only files.
pub fn lock_folder(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A file takes the rights of its folder, and the user's data folder is private.
pub(crate) fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn make_file_private(_: &Path) -> io::Result<()> {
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

/// A job object. Windows kills its processes when it is closed, even if the server was killed.
pub struct ProcessGroup {
    _job: Job,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut limits = ExtendedLimitInfo::new();
        let job = Job::create_with_limit_info(limits.limit_kill_on_job_close())?;
        // Ctrl-C must reach only the server, which then stops its workers in order.
        let child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
        if let Some(process) = child.raw_handle() {
            job.assign_process(process as isize)?;
        }
        Ok((child, Self { _job: job }))
    }

    pub fn ask_to_stop(&self) -> bool {
        false
    }
}

pub fn on_stop_signal(stop: impl FnMut() + Send + 'static) -> io::Result<()> {
    ctrlc::set_handler(stop).map_err(io::Error::other)
}
