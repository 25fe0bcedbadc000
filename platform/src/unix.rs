//! Linux and macOS.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, IsTerminal};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::process::{Child, Command};

use crate::machine::descendants;

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// Gives the space of part of a file back, where the system can.
#[cfg(target_os = "linux")]
pub fn punch_hole(file: &File, offset: u64, length: u64) {
    use rustix::fs::{FallocateFlags, fallocate};
    let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    fallocate(file, hole, offset, length).ok();
}

#[cfg(not(target_os = "linux"))]
pub fn punch_hole(_: &File, _offset: u64, _length: u64) {}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Waits until no other process has locked the folder. The lock lasts as long as the file.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    folder.lock().map(|()| folder)
}

/// Keeps other users out of a folder.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Keeps other users out of a file that is there already.
pub fn make_file_private(file: &Path) -> io::Result<()> {
    match fs::symlink_metadata(file)?.is_file() {
        true => fs::set_permissions(file, Permissions::from_mode(0o600)),
        false => Ok(()),
    }
}

/// For writing a file that, if it is new, only this user can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// For making a folder that only this user can enter.
pub fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// Whether it belongs to neither this user nor root.
pub fn is_anothers(path: &Path) -> io::Result<bool> {
    Ok(![geteuid().as_raw(), 0].contains(&fs::metadata(path)?.uid()))
}

/// A process and all that it starts, which are killed when this is dropped. So are the groups
/// that a living leader's descendants lead.
pub struct ProcessGroup(Option<u32>);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = Self(child.id());
        Ok((child, group))
    }

    /// Asks the processes to stop, and returns whether the system can do that.
    pub fn ask_to_stop(&self) -> bool {
        self.0.is_some_and(|leader| signal(leader, Signal::TERM))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            for member in [vec![leader], descendants(leader)].concat() {
                signal(member, Signal::KILL);
            }
        }
    }
}

fn signal(leader: u32, signal: Signal) -> bool {
    Pid::from_raw(leader as i32).is_some_and(|id| kill_process_group(id, signal).is_ok())
}

/// Catches the signals to stop from now on, and calls `stop` at each, on a thread of its own.
pub fn on_stop_signal(mut stop: impl FnMut() + Send + 'static) -> io::Result<()> {
    // `nohup` takes the log off the terminal, and its hang-up must stay ignored.
    let hangup = io::stderr().is_terminal().then_some(SIGHUP);
    let mut signals = Signals::new([SIGTERM, SIGINT].into_iter().chain(hangup))?;
    std::thread::spawn(move || signals.forever().for_each(|_| stop()));
    Ok(())
}
