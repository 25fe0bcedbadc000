//! What can go wrong in the engine. The caller adds the name of the user's step.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the worker's bytes do not fit the declared coder: {0}")]
    Malformed(&'static str),

    #[error("{what} is over the limit of {limit}")]
    TooLarge { what: &'static str, limit: usize },

    #[error(
        "the worker used state or a timer of a key that is not in its bundle; \
         the key's coder must give the same bytes each time that it encodes a key"
    )]
    ForeignKey,

    #[error(
        "the entries of state '{0}' cannot be listed, since only the SDK can read its value coder; \
         read its keys and then each key's values, or use a standard coder"
    )]
    OpaqueEntries(String),

    #[error(
        "its data does not fit in the memory budget, and cannot be kept in {folder}: {cause}; \
         free some space there, or start the server with another --spill_dir"
    )]
    Disk { folder: String, cause: String },

    #[error("its saved state cannot be used: {0}")]
    Snapshot(&'static str),

    #[error("the worker broke the Fn API: {0}")]
    Protocol(&'static str),
}

impl Error {
    pub const DAMAGED: Self = Self::Snapshot("it is damaged");
}
