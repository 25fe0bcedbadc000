//! Accounts on Linux, where the kernel says who owns each socket.

use std::fs;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use socket2::{Domain, Protocol, Socket, Type};

const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const TCP_LISTEN: u8 = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account(u32);

impl Account {
    pub fn own() -> Option<Self> {
        Some(Self(rustix::process::geteuid().as_raw()))
    }

    /// By its name or its number.
    pub fn named(name: &str) -> Option<Self> {
        let known = || Some(uzers::get_user_by_name(name)?.uid());
        name.parse().ok().or_else(known).map(Self)
    }

    pub fn of_process(id: u32) -> Option<Self> {
        Some(Self(fs::metadata(format!("/proc/{id}")).ok()?.uid()))
    }

    /// The owner of the other end of a connection, if that is on this machine and still open.
    pub fn of_peer(local: SocketAddr, peer: SocketAddr) -> Option<Self> {
        let ends = [peer, local].map(|end| SocketAddr::new(end.ip().to_canonical(), end.port()));
        // Sandboxes and emulators may have only the table, which takes milliseconds to read.
        let found = ask_the_kernel(ends).ok().or_else(|| find_in_table(ends))?;
        // A closed socket is shown as root's, and where there is none the kernel offers a listener.
        (found.inode != 0 && found.state != TCP_LISTEN).then_some(Self(found.uid))
    }

    pub fn is_root(&self) -> bool {
        self.0 == 0
    }
}

#[derive(Debug, PartialEq)]
struct Found {
    state: u8,
    uid: u32,
    inode: u64,
}

/// The layouts are those of sock_diag(7).
fn ask_the_kernel(ends: [SocketAddr; 2]) -> io::Result<Found> {
    let (mut request, family) = (Vec::new(), Domain::for_address(ends[0]));
    request.extend(72u32.to_ne_bytes());
    request.extend(
        [SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST]
            .map(u16::to_ne_bytes)
            .concat(),
    );
    request.extend([0; 8]);
    request.extend([i32::from(family), Protocol::TCP.into(), 0, 0].map(|field| field as u8));
    let (any_state, any_interface, any_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    request.extend(any_state);
    request.extend(ends.iter().flat_map(|end| end.port().to_be_bytes()));
    for end in ends {
        request.extend(octets(end.ip()).into_iter().chain([0; 12]).take(16));
    }
    request.extend(any_interface.into_iter().chain(any_cookie));

    let diagnosis = Some(NETLINK_SOCK_DIAG.into());
    let mut socket = Socket::new(AF_NETLINK.into(), Type::DGRAM.nonblocking(), diagnosis)?;
    socket.send(&request)?;
    let mut reply = [0; 88];
    if socket.read(&mut reply)? < reply.len() || reply[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let word = |index: usize| u32::from_ne_bytes(reply.as_chunks().0[index]);
    Ok(Found {
        state: reply[17],
        uid: word(20),
        inode: word(21).into(),
    })
}

fn find_in_table(ends: [SocketAddr; 2]) -> Option<Found> {
    // Java reaches an IPv4 address through an IPv6 socket.
    let as_v6 = |end: SocketAddr| match end.ip() {
        IpAddr::V4(address) => (address.to_ipv6_mapped(), end.port()).into(),
        IpAddr::V6(_) => end,
    };
    let mut tables = [("tcp", ends), ("tcp6", ends.map(as_v6))].into_iter();
    tables.find_map(|(name, ends)| {
        let table = fs::read_to_string(format!("/proc/self/net/{name}")).ok()?;
        let wanted = ends.map(as_in_table).join(" ");
        let row = table.lines().find(|row| row.contains(&wanted))?;
        let fields: Vec<&str> = row.split_whitespace().collect();
        Some(Found {
            state: u8::from_str_radix(fields.get(3)?, 16).ok()?,
            uid: fields.get(7)?.parse().ok()?,
            inode: fields.get(9)?.parse().ok()?,
        })
    })
}

fn as_in_table(end: SocketAddr) -> String {
    let octets = octets(end.ip());
    let words = octets.as_chunks().0.iter();
    let words = words.map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", words.collect::<String>(), end.port())
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn the_kernel_and_its_table_name_the_owner_until_the_socket_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert_eq!(Account::of_peer(local, peer), Account::own());
        let from_kernel = ask_the_kernel([peer, local]).unwrap();
        assert_eq!(find_in_table([peer, local]), Some(from_kernel));
        drop(client);
        assert_eq!(Account::of_peer(local, peer), None);
    }

    #[test]
    fn a_listener_on_the_peers_port_is_not_the_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        assert_eq!(Account::of_peer(address, address), None);
    }
}
