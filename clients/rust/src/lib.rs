//! The client of memoryd, a gRPC memory server for AI agents.

mod client;
pub mod metadata;
mod reason;
mod retry;
mod transport;
mod upsert;

pub use client::{Client, Config};
pub use reason::Reason;
pub use transport::Transport;
pub use upsert::{OnBatch, UpsertOptions, Upserted};
pub use {prost_types, tonic};

/// The messages and stubs, generated from the protos.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("memoryd.v1");
}
