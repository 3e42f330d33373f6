//! The services that a job reads from and writes to. Each is a folder, and a line of [`ALL`].

pub mod connector;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod mqtt;
mod postgres;
mod remote;
mod sqlite;
mod websocket;

pub const ALL: &[connector::Connector] = &[
    http::CONNECTOR,
    websocket::CONNECTOR,
    mqtt::CONNECTOR,
    postgres::CONNECTOR,
    sqlite::CONNECTOR,
    #[cfg(feature = "kafka")]
    kafka::CONNECTOR,
    #[cfg(not(feature = "kafka"))]
    connector::Connector::left_out(&["kafka"], &["--start", "--records"]),
];
