//! Linux and macOS.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, IsTerminal};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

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

/// Keeps other users out of a folder.
pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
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

/// Lets `stop_group` and `kill_group` reach all that the command starts.
pub fn lead_a_group(command: &mut Command) {
    command.process_group(0);
}

/// Asks the processes to stop, and returns whether the system can do that.
pub fn stop_group(leader: u32) -> bool {
    Pid::from_raw(leader as i32).is_some_and(|id| kill_process_group(id, Signal::TERM).is_ok())
}

/// On Linux this also kills the groups that a living leader's descendants lead.
pub fn kill_group(leader: u32) {
    let mut family = vec![leader];
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        let threads = fs::read_dir(format!("/proc/{parent}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split(' ').flat_map(str::parse::<u32>));
        }
        next += 1;
    }
    for id in family.iter().filter_map(|id| Pid::from_raw(*id as i32)) {
        kill_process_group(id, Signal::KILL).ok();
    }
}

/// Catches the signals to stop from now on, and calls `stop` at each, on a thread of its own.
pub fn on_stop_signal(mut stop: impl FnMut() + Send + 'static) -> io::Result<()> {
    // `nohup` takes the log off the terminal, and its hang-up must stay ignored.
    let hangup = io::stderr().is_terminal().then_some(SIGHUP);
    let mut signals = Signals::new([SIGTERM, SIGINT].into_iter().chain(hangup))?;
    std::thread::spawn(move || signals.forever().for_each(|_| stop()));
    Ok(())
}
