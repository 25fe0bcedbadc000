//! Opens the server's ports.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

/// One port, on each address of a host.
pub struct Port {
    pub listeners: Vec<TcpListener>,
    /// Where a process on this machine reaches it.
    pub address: SocketAddr,
}

pub fn addresses_of(host: &str) -> io::Result<Vec<IpAddr>> {
    if host == "localhost" {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let resolved = (host, 0).to_socket_addrs()?;
    Ok(resolved.map(|address| address.ip()).collect())
}

/// All addresses but the first are a courtesy, and may fail.
pub fn listen(addresses: &[IpAddr], port: u16) -> io::Result<Port> {
    let Some((first, others)) = addresses.split_first() else {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    };
    let explain = |error: io::Error| {
        let text = format!("cannot listen on port {port} of {first}: {error}");
        io::Error::new(error.kind(), text)
    };
    let first = TcpListener::bind((*first, port)).map_err(explain)?;
    let mut address = first.local_addr()?;
    let others = others
        .iter()
        .flat_map(|ip| TcpListener::bind((*ip, address.port())));
    let listeners: Vec<_> = [first].into_iter().chain(others).collect();
    listeners.iter().try_for_each(|l| l.set_nonblocking(true))?;
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    Ok(Port { listeners, address })
}
