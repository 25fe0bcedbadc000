//! A message in a file of its own, behind a version and a checksum. It is there whole or not at all.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::FORMAT;

const MAGIC: &[u8; 8] = b"fresnel\n";
pub const HEADER_BYTES: usize = 12;

/// What every file starts with.
pub fn header() -> Vec<u8> {
    [&MAGIC[..], &FORMAT.to_be_bytes()].concat()
}

pub fn too_new(format: u64) -> io::Error {
    let text = format!(
        "it is from a newer release of Fresnel, with format {format}, and this one reads up to \
         format {FORMAT}"
    );
    io::Error::new(ErrorKind::Unsupported, text)
}

pub fn damaged(path: &Path) -> io::Error {
    let text = format!("{} does not hold what was written to it", path.display());
    io::Error::new(ErrorKind::InvalidData, text)
}

pub fn write(path: &Path, message: &impl Message) -> io::Result<()> {
    let mut bytes = header();
    message.encode(&mut bytes)?;
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    let unfinished = path.with_file_name("unfinished");
    let mut file = fresnel_platform::create_private(&unfinished)?;
    file.write_all(&bytes)?;
    file.sync_data()?;
    fs::rename(unfinished, path)?;
    path.parent().map_or(Ok(()), fresnel_platform::sync_folder)
}

/// The checksum comes last and covers the version, so damage is never taken for a newer format.
pub fn read<M: Message + Default>(path: &Path) -> io::Result<M> {
    let bytes = Bytes::from(fs::read(path)?);
    let checked = bytes.split_last_chunk().and_then(|(content, checksum)| {
        let is_whole = xxh3_64(content).to_be_bytes() == *checksum;
        content
            .strip_prefix(MAGIC)
            .filter(|_| is_whole)?
            .split_first_chunk()
    });
    let (format, body) = checked.ok_or_else(|| damaged(path))?;
    match u32::from_be_bytes(*format) {
        format if format > FORMAT => Err(too_new(format.into())),
        _ => M::decode(bytes.slice_ref(body)).map_err(|_| damaged(path)),
    }
}
