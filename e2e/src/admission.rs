//! A mutating admission webhook on loopback, for the Deployments of one namespace.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::json;
use crate::manifest::{deployment, object};
use crate::sentinel::SENTINEL;
use crate::wait::eventually;
use crate::world::World;

type Mutation = dyn Fn(&mut Value) + Send + Sync;

/// Changes the pod template in every update of a Deployment in one namespace, the sentinels' apart.
#[must_use = "the webhook stops when this is dropped"]
pub struct MutatingWebhook {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl MutatingWebhook {
    /// Registers `mutate`, which is given the pod template, and waits until the API server calls it.
    pub async fn start(world: &World, mutate: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let webhook = Self { address: listener.local_addr().expect("a bound address"), stopped: Arc::default() };
        let tls = tls(world.cluster()).expect("the cluster's certificate");
        let stopped = webhook.stopped.clone();
        let called = Arc::new(AtomicBool::new(false));
        let note_call = called.clone();
        let mutate: Arc<Mutation> = Arc::new(move |template| {
            note_call.store(true, Ordering::Relaxed);
            mutate(template);
        });
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let tls = tls.clone();
                let mutate = mutate.clone();
                thread::spawn(move || answer(socket, tls, &*mutate));
            }
        });

        webhook.register(world).await;
        let probe = world.create(deployment("webhook-probe").replicas(0)).await;
        let dry_run = format!("{}?dryRun=All", world.path(&probe).await.expect("Deployments are served"));
        eventually("the API server to call the webhook", async || {
            let update = world.send(Method::PUT, &dry_run, Some(&world.get(&probe).await)).await;
            if called.load(Ordering::Relaxed) { Ok(()) } else { Err(update) }
        })
        .await;
        world.delete(&probe).await;
        webhook
    }

    async fn register(&self, world: &World) {
        let authority = BASE64_STANDARD.encode(std::fs::read(world.cluster().ca_file()).expect("a certificate"));
        let webhook = json!({
            "name": "e2e.reloader.rs",
            "clientConfig": {"url": format!("https://{}/", self.address), "caBundle": authority},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace()}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        });
        let configuration =
            object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", world.namespace());
        world.create(configuration.merge(json!({"webhooks": [webhook]}))).await;
    }
}

impl Drop for MutatingWebhook {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        // Wakes the thread that waits for a connection.
        let _ = TcpStream::connect(self.address);
    }
}

/// The API server's own certificate is valid for 127.0.0.1, which saves making another.
fn tls(cluster: &Cluster) -> Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_file_iter(cluster.ca_file())?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(cluster.ca_file().with_extension("key"))?;
    #[allow(deprecated, reason = "ring is the only provider that the workspace builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?))
}

/// Answers one request, and closes the connection.
fn answer(socket: TcpStream, tls: Arc<ServerConfig>, mutate: &Mutation) -> Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls)?, socket));
    let mut length = 0;
    for line in stream.by_ref().lines() {
        let line = line?.to_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;

    let reply = review(&json::parse(&body)?["request"], mutate).to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{reply}", reply.len())?;
    Ok(stream.get_mut().flush()?)
}

fn review(request: &Value, mutate: &Mutation) -> Value {
    let mut template = request["object"]["spec"]["template"].clone();
    if !request["name"].as_str().unwrap_or_default().contains(SENTINEL) {
        mutate(&mut template);
    }
    let patch = json!([{"op": "replace", "path": "/spec/template", "value": template}]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
