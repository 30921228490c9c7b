//! Lines from a TCP server.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;
use socket2::{Domain, TcpKeepalive, Type};

use super::cutter::Cutter;
use super::reader::TextReader;
use super::{Next, Pieces, TextOptions};
use crate::error::{Result, in_file};
use crate::io::{Extent, Reader, Request, Source, lost_since_checkpoint};

/// How long each of a host's addresses may take to answer.
const CONNECTING: Duration = Duration::from_secs(10);
/// A peer that has vanished without closing fails six probes, this far apart.
const PROBING: Duration = Duration::from_secs(5);
const MAX_READ: usize = 128 << 10;

pub struct Socket {
    host: String,
    port: u16,
    options: Arc<TextOptions>,
}

impl Socket {
    pub fn new(host: String, port: u16, options: TextOptions) -> Self {
        Self { host, port, options: options.into() }
    }
}

impl Source for Socket {
    fn name(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    fn describe(&self) -> String {
        format!("read_socket({:?}, {}, format={:?})", self.host, self.port, self.options.format.name())
    }

    fn extent(&self) -> Extent {
        Extent::Live
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        self.options.foreseen()
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let name = self.name();
        let addresses = (self.host.as_str(), self.port).to_socket_addrs().map_err(in_file(&name))?.rev().collect();
        let connection = Connection { name, options: self.options.clone(), addresses, attempt: None, open: None };
        let mut reader = TextReader::new(Box::new(connection), &self.options, request)?;
        reader.notice = request.position.map(|_| lost_since_checkpoint(&self.name()));
        Ok(Box::new(reader))
    }
}

struct Connection {
    name: String,
    options: Arc<TextOptions>,
    /// Those still to try, the next one last.
    addresses: Vec<SocketAddr>,
    attempt: Option<(socket2::Socket, Instant)>,
    open: Option<(TcpStream, Cutter)>,
}

impl Connection {
    /// Takes one step towards a connection, without waiting for it: the run must stay free to stop.
    fn connect(&mut self) -> io::Result<()> {
        let (socket, began) = match self.attempt.take() {
            Some(attempt) => attempt,
            None => {
                let address = self.addresses.pop().ok_or(ErrorKind::AddrNotAvailable)?;
                let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
                socket.set_nonblocking(true)?;
                match socket.connect(&address.into()) {
                    Err(error) if is_final(&error) => return Err(error),
                    _ => (socket, Instant::now()),
                }
            }
        };
        if let Some(error) = socket.take_error()? {
            return Err(error);
        } else if socket.peer_addr().is_ok() {
            socket.set_nonblocking(false)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBING).with_interval(PROBING).with_retries(6))?;
            let stream = TcpStream::from(socket);
            let cutter = Cutter::new(Box::new(stream.try_clone()?), &self.name, self.options.clone(), true);
            self.open = Some((stream, cutter));
        } else if began.elapsed() > CONNECTING {
            return Err(ErrorKind::TimedOut.into());
        } else {
            self.attempt = Some((socket, began));
        }
        Ok(())
    }
}

/// Whether `connect` failed at once, rather than going on in the background.
fn is_final(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        ConnectionRefused | NetworkUnreachable | HostUnreachable | AddrNotAvailable | PermissionDenied
    )
}

impl Pieces for Connection {
    fn next(&mut self, size: usize, patience: Duration) -> Result<Next> {
        let Some((stream, cutter)) = &mut self.open else {
            match self.connect() {
                Err(error) if self.addresses.is_empty() => return Err(in_file(&self.name)(error)),
                _ if self.attempt.is_some() => std::thread::sleep(patience.min(Duration::from_millis(2))),
                _ => {}
            }
            return Ok(Next::Stalled);
        };
        stream.set_nonblocking(patience.is_zero())?;
        stream.set_read_timeout(Some(patience).filter(|patience| !patience.is_zero()))?;
        cutter.next(size.min(MAX_READ))
    }
}
