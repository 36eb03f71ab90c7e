//! The address and certificates of an API server.

/// How to reach an API server.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub url: String,
    pub certificates: Vec<Vec<u8>>,
}

impl Endpoint {
    /// A client that never retries by itself. Its connections belong to the runtime that first uses them.
    pub fn client(&self, token: Option<&str>) -> kube::Client {
        let mut config = kube::Config::new(self.url.parse().expect("a loopback URL"));
        config.root_cert = Some(self.certificates.clone());
        config.auth_info.token = token.map(Into::into);
        config.default_retry = false;
        config.try_into().expect("a client for the local cluster")
    }
}
