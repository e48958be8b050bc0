//! From an endpoint to a session: the socket, TLS, and authentication.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustls::StreamOwned;

use super::certificate::Certificate;
use super::target::{Endpoint, SslMode, Target};
use super::{Client, Refusal, passfile, tls};
use crate::{Error, Result};

/// How long a server that has let us in may stay silent. A pooler can queue us for a while.
const SILENCE: Duration = Duration::from_secs(60);

/// Tries each endpoint in turn.
pub fn connect(target: &Target) -> Result<Client> {
    let wanted = target.get("target_session_attrs").unwrap_or("any");
    let (mut complaints, mut second_best) = (Vec::new(), None);
    for endpoint in &target.endpoints {
        let why = match connect_to(target, endpoint) {
            Ok(client) if client.is(wanted) => return Ok(client),
            Ok(client) if wanted == "prefer-standby" => {
                second_best.get_or_insert(client);
                continue;
            }
            Ok(_) => format!("it is not {wanted}"),
            Err(error) => error.0,
        };
        complaints.push(format!("{}: {why}", endpoint.label()));
    }
    second_best.ok_or_else(|| format!("could not connect to {}", complaints.join("; ")).into())
}

fn connect_to(target: &Target, endpoint: &Endpoint) -> Result<Client> {
    if endpoint.is_socket() {
        let socket =
            UnixStream::connect(format!("{}/.s.PGSQL.{}", endpoint.address, endpoint.port))?;
        socket.set_read_timeout(Some(SILENCE))?;
        let mut client = Client::new(Box::new(socket), endpoint.label());
        return authenticate(&mut client, target, endpoint, None).map(|()| client);
    }
    let mut socket = dial(target, endpoint)?;
    let offers_tls = target.ssl_mode >= SslMode::Prefer && asks_for_tls(&mut socket)?;
    if !offers_tls && target.ssl_mode >= SslMode::Require {
        return Err("the server does not offer TLS, which sslmode requires".into());
    }
    // The server's rules may admit only one of the two, and these modes accept either.
    log_in(socket, offers_tls, target, endpoint).or_else(|first| {
        let again = || {
            let mut socket = dial(target, endpoint).ok()?;
            let encrypts = match target.ssl_mode {
                SslMode::Allow => asks_for_tls(&mut socket).ok().filter(|&offered| offered)?,
                _ => false,
            };
            log_in(socket, encrypts, target, endpoint).ok()
        };
        let may_differ =
            target.ssl_mode == SslMode::Allow || target.ssl_mode == SslMode::Prefer && offers_tls;
        may_differ.then(again).flatten().ok_or(first)
    })
}

fn dial(target: &Target, endpoint: &Endpoint) -> Result<TcpStream> {
    let mut failure = Error::from("the name has no address");
    for address in (endpoint.address.as_str(), endpoint.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, target.timeout) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_read_timeout(Some(target.timeout))?;
                return Ok(socket);
            }
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

fn asks_for_tls(socket: &mut TcpStream) -> Result<bool> {
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    socket.read_exact(&mut answer)?;
    match &answer {
        b"S" => Ok(true),
        b"N" => Ok(false),
        b"E" => Err("the server refused the connection".into()),
        _ => Err("it does not speak PostgreSQL's protocol".into()),
    }
}

fn log_in(
    mut socket: TcpStream,
    encrypts: bool,
    target: &Target,
    endpoint: &Endpoint,
) -> Result<Client> {
    let handle = socket.try_clone()?;
    let (mut client, end_point) = if encrypts {
        let mut session = tls::session(target, &endpoint.host)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket).map_err(|e| format!("TLS: {}", Error::from(e).0))?;
        }
        let leaf = session.peer_certificates().and_then(<[_]>::first);
        let end_point = leaf.and_then(|leaf| Certificate::parse(leaf)?.end_point());
        (Client::new(Box::new(StreamOwned::new(session, socket)), endpoint.label()), end_point)
    } else {
        (Client::new(Box::new(socket), endpoint.label()), None)
    };
    authenticate(&mut client, target, endpoint, end_point)?;
    handle.set_read_timeout(Some(SILENCE))?;
    client.ports = handle.local_addr().ok().map(|own| (own.port(), endpoint.port));
    Ok(client)
}

fn authenticate(
    client: &mut Client,
    target: &Target,
    endpoint: &Endpoint,
    end_point: Option<Vec<u8>>,
) -> Result<()> {
    // A pooler refuses parameters that it does not know, so timeouts are set by each transaction.
    let parameters = [
        ("user", target.user.as_str()),
        ("database", &target.database),
        ("client_encoding", "UTF8"),
        ("application_name", target.get("application_name").unwrap_or("plimsoll")),
    ];
    let options = target.get("options").map(|options| ("options", options));
    client.send(&|out| frontend::startup_message(parameters.into_iter().chain(options), out))?;

    let password = || passfile::password(target, endpoint);
    let must_bind = target.get("channel_binding") == Some("require");
    let end_point = end_point.filter(|_| target.get("channel_binding") != Some("disable"));
    let unbound = || Error::from("channel_binding is required, but the server did not use it");
    let mut request = client.receive()?;
    match &request {
        Message::ErrorResponse(body) => return Err(Refusal::from(body).message.into()),
        Message::AuthenticationSasl(body) => {
            let offers_binding = body.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))?;
            let (mechanism, binding) = match end_point {
                Some(hash) if offers_binding => {
                    (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                }
                _ if must_bind => return Err(unbound()),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            scram(client, mechanism, ScramSha256::new(password()?.as_bytes(), binding))?;
        }
        _ if must_bind => return Err(unbound()),
        Message::AuthenticationOk => {}
        Message::AuthenticationCleartextPassword => {
            let password = password()?;
            client.send(&|out| frontend::password_message(password.as_bytes(), out))?;
        }
        Message::AuthenticationMd5Password(body) => {
            let hash = md5_hash(target.user.as_bytes(), password()?.as_bytes(), body.salt());
            client.send(&|out| frontend::password_message(hash.as_bytes(), out))?;
        }
        _ => return Err("the server asks for a way to log in that is not supported".into()),
    }
    loop {
        request = client.receive()?;
        match &request {
            Message::ReadyForQuery(_) => return Ok(()),
            Message::ErrorResponse(body) => return Err(Refusal::from(body).message.into()),
            _ => {}
        }
    }
}

fn scram(client: &mut Client, mechanism: &str, mut exchange: ScramSha256) -> Result<()> {
    let unexpected = |message| match message {
        Message::ErrorResponse(body) => Error::from(Refusal::from(&body).message),
        _ => "the server broke off the log-in".into(),
    };
    client.send(&|out| frontend::sasl_initial_response(mechanism, exchange.message(), out))?;
    match client.receive()? {
        Message::AuthenticationSaslContinue(body) => exchange.update(body.data())?,
        other => return Err(unexpected(other)),
    }
    client.send(&|out| frontend::sasl_response(exchange.message(), out))?;
    match client.receive()? {
        Message::AuthenticationSaslFinal(body) => Ok(exchange.finish(body.data())?),
        other => Err(unexpected(other)),
    }
}
