//! The numbers, lengths and lists that every encoding is made of.

mod reader;
pub mod write;

pub use reader::Reader;
