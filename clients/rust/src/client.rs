use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use tonic::{
    Status,
    transport::{ClientTlsConfig, Endpoint},
};

use crate::{Transport, v1};

/// Where to connect, and as whom. The default reaches a local server.
#[derive(Clone)]
pub struct Config {
    /// `HOST:PORT`.
    pub address: String,
    /// Sent as `x-tenant-id`.
    pub tenant: Option<String>,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// `ClientTlsConfig::new().with_native_roots()` trusts the system's roots.
    pub tls: Option<ClientTlsConfig>,
    /// How long to retry while the server is unavailable.
    pub retry_for: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            address: "127.0.0.1:50051".into(),
            tenant: None,
            api_key: None,
            tls: None,
            retry_for: Duration::from_secs(10),
        }
    }
}

/// Gives a stub for each service. Clones and stubs are cheap, and share one connection.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) transport: Transport,
}

macro_rules! stubs {
    ($($method:ident: $module:ident::$stub:ident,)*) => {$(
        #[doc = concat!("A `", stringify!($stub), "` with this client's headers and retries.")]
        pub fn $method(&self) -> v1::$module::$stub<Transport> {
            v1::$module::$stub::new(self.transport.clone())
        }
    )*};
}

impl Client {
    /// Makes a client, which connects on its first call. Call it inside a Tokio runtime.
    pub fn new(config: Config) -> Result<Self, Status> {
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{}", config.address))
            .map_err(|_| Status::invalid_argument("address must be HOST:PORT"))?
            .connect_timeout(Duration::from_secs(20))
            // Finds a dead peer during a call with no deadline. Servers allow a ping in five minutes.
            .http2_keep_alive_interval(Duration::from_secs(360));
        if let Some(tls) = config.tls {
            endpoint = endpoint
                .tls_config(tls)
                .map_err(|error| Status::invalid_argument(format!("tls is unusable: {error:?}")))?;
        }
        let mut headers = HeaderMap::new();
        let bearer = config.api_key.map(|key| format!("Bearer {key}"));
        for (name, value) in [("x-tenant-id", config.tenant), ("authorization", bearer)] {
            let Some(value) = value else { continue };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| Status::invalid_argument(format!("{name} must be printable ASCII")))?;
            value.set_sensitive(name == "authorization");
            headers.insert(name, value);
        }
        let (channel, retry_for) = (endpoint.connect_lazy(), config.retry_for);
        Ok(Self { transport: Transport { channel, headers, retry_for } })
    }

    stubs! {
        admin: admin_service_client::AdminServiceClient,
        artifact: artifact_service_client::ArtifactServiceClient,
        graph: graph_service_client::GraphServiceClient,
        history: history_service_client::HistoryServiceClient,
        memory: memory_service_client::MemoryServiceClient,
        snapshot: snapshot_service_client::SnapshotServiceClient,
        upkeep: upkeep_service_client::UpkeepServiceClient,
        operator: operator_service_client::OperatorServiceClient,
        usage: usage_service_client::UsageServiceClient,
    }
}
