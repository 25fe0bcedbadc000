//! Who may call the server. Stock clients send no token, so the system is asked who owns the other
//! end of each connection.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use fresnel_platform::Account;

pub const REFUSAL: &str = "This Fresnel server admits only the account that started it, and root. \
    Its owner can admit others with --allow_user.";

/// The other end of a connection.
#[derive(Debug, Clone)]
pub struct Peer {
    address: IpAddr,
    /// Absent if it is on another machine, or in another network namespace.
    account: Option<Account>,
}

impl Peer {
    pub fn of(local: SocketAddr, peer: SocketAddr) -> Self {
        Self {
            address: peer.ip().to_canonical(),
            account: Account::of_peer(local, peer),
        }
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.account.is_some()
    }
}

/// Some peers that may call.
#[derive(Debug, Clone)]
pub enum Allowed {
    Anyone,
    Account(Account),
    /// Of a container or another machine. No account here can pass for it.
    Address(IpAddr),
}

impl Allowed {
    pub fn covers(&self, peer: &Peer) -> bool {
        match self {
            Self::Anyone => true,
            Self::Account(account) => peer.account.as_ref() == Some(account),
            Self::Address(address) => {
                peer.address == *address && !address.is_loopback() && peer.account.is_none()
            }
        }
    }
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "anyone" | "*" => Ok(Self::Anyone),
            name => Account::named(name)
                .map(Self::Account)
                .ok_or("there is no such account; give a name, a user id, or 'anyone'"),
        }
    }
}

/// Those who may do all that the server's owner can.
#[derive(Debug, Clone)]
pub struct Admission(Vec<Allowed>);

impl Admission {
    pub fn of_owner_and(others: &[Allowed]) -> Self {
        let owner = Account::own().map(Allowed::Account);
        Self(others.iter().cloned().chain(owner).collect())
    }

    pub fn admits(&self, peer: &Peer) -> bool {
        peer.account.as_ref().is_some_and(Account::is_root)
            || self.0.iter().any(|allowed| allowed.covers(peer))
    }
}
