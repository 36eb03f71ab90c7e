//! `audit -f`, with no cluster.

use std::process::Command;

use reloader_e2e::prelude::*;
use reloader_e2e::process::{self, Output, ScratchDir};
use reloader_e2e::{Profile, binary};

use crate::terminal::assert_line;

/// As `helm template` prints a chart, with two mistakes.
const RENDERED: &str = r#"---
# Source: shop/templates/disabled.yaml
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    reloader.stakater.com/auto: "true"
    reloader.rs/hold: maybe
---
apiVersion: v1
kind: Service
metadata: {name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels:
    app: web
    app: web
  annotations:
    description: Bücher
    reloader.rs/cooldwn: 1m
    secret.reloader.stakater.com/reload: |
      db
      tls
spec:
  minReadySeconds: 5
  template:
    spec:
      containers: [{name: app, image: "app:1"}]
---
"#;

async fn audit(args: &[&str], stdin: &str) -> Output {
    let mut command = Command::new(binary(Profile::Debug).await.unwrap());
    command.arg("audit").args(args).env_clear();
    let output = process::run(&mut command, stdin).await.unwrap();
    println!("$ reloader audit {}\n{}{}", args.join(" "), output.stderr, output.stdout);
    output
}

async fn audit_file(content: impl AsRef<[u8]>) -> Output {
    let dir = ScratchDir::new().unwrap();
    let path = dir.path().join("rendered.yaml");
    std::fs::write(&path, content).unwrap();
    audit(&["-f", path.to_str().unwrap()], "").await
}

fn sound(name: &str) -> Manifest {
    deployment(name).auto().spec(json!({"minReadySeconds": 5})).env_from(&ObjectRef::secret("db"))
}

#[tokio::test]
async fn a_file_gives_the_same_result_however_an_editor_has_saved_it() {
    let piped = audit(&["-f", "-"], RENDERED).await;
    assert_eq!(piped.status.code(), Some(1));
    assert_line(&piped.stdout, &["reloader.rs/hold", "on the Namespace", "reloads are held"]);
    assert_line(&piped.stdout, &["did you mean reloader.rs/cooldown?"]);
    assert_line(&piped.stdout, &["deployment/web in shop"]);
    assert_line(&piped.stdout, &["Covered: 1 of 1 workload in the manifests. Found 2 mistakes and 0 risks."]);

    let crlf = RENDERED.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let saved: [Vec<u8>; 5] = [
        crlf.into(),
        marked.clone().into(),
        marked.repeat(2).into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for bytes in saved {
        assert_eq!(audit_file(bytes).await.stdout, piped.stdout);
    }
}

#[tokio::test]
async fn it_takes_lists_and_json_as_kubectl_does() {
    let [a, b] = ["a", "b"].map(|name| sound(name).0);
    let untyped = [&a, &b].map(|it| json!({"metadata": it["metadata"], "spec": it["spec"]}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [a, b]});
    for text in [
        format!("{list:#}").replace("  ", "\t"),
        json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": untyped}).to_string(),
        format!("{a}\n{b}\n"),
        format!("{a}\n---\nnull\n---\napiVersion: v1\nkind: List\nitems:\n---\n{b}"),
    ] {
        assert_line(&audit_file(text).await.success(), &["Covered: 2 of 2 workloads"]);
    }
}

#[tokio::test]
async fn it_judges_by_the_flags_that_it_is_given_and_knows_that_a_cluster_has_more_than_the_manifests() {
    let plain = deployment("plain").spec(json!({"minReadySeconds": 5})).env_from(&ObjectRef::secret("db")).to_string();
    assert_line(&audit(&["-f", "-"], &plain).await.success(), &["Covered: 0 of 1"]);
    assert_line(&audit(&["-f", "-", "--", "--auto-reload-all"], &plain).await.success(), &["Covered: 1 of 1"]);
    assert_eq!(audit(&["-f", "-", "--", "--auto-reload-al"], "").await.status.code(), Some(2));

    let after = |name, other| sound(name).annotation("reloader.rs/after", other).to_string();
    let alone = after("web", "sts/postgres");
    assert_line(&audit(&["-f", "-"], &alone).await.success(), &["sts/postgres", "is not in the manifests"]);
    assert_eq!(audit(&["-f", "-", "--strict"], &alone).await.status.code(), Some(1));
    let circle = audit_file(after("hen", "deploy/egg") + &after("egg", "deploy/hen")).await;
    assert_eq!(circle.status.code(), Some(1));
    assert_line(&circle.stdout, &["deploy/egg", "in a circle"]);

    let unquoted = sound("web").merge(json!({"metadata": {"annotations": {"reloader.stakater.com/auto": true}}}));
    assert_line(&audit_file(unquoted.to_string()).await.stdout, &["auto on the workload is not a string"]);
}

#[tokio::test]
async fn what_is_no_manifest_is_an_error_that_says_where_and_quotes_no_value() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: hunter2\n";
    let cases: [(Vec<u8>, &str); 7] = [
        (Vec::new(), "holds no Kubernetes object"),
        ("---\n# nothing\n---\n".into(), "holds no Kubernetes object"),
        (format!("{secret}  token: \"hunter2\n").into(), "line "),
        (format!("{secret}---\npassword: hunter2\n").into(), "document 2: expected a Kubernetes object"),
        ("apiVersion: v1\nkind: List\nitems: [hunter2]\n".into(), "item 1: expected a Kubernetes object"),
        (secret.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16 with a byte order mark"),
        ("[".repeat(100_000).into(), "line 1"),
    ];
    for (content, words) in cases {
        let output = audit_file(content).await;
        assert_eq!(output.status.code(), Some(1));
        assert_line(&output.stderr, &["cannot read", "rendered.yaml", words]);
        assert!(!output.stderr.contains("hunter2"));
    }
    assert_line(&audit(&["-f", "missing.yaml"], "").await.stderr, &["cannot read missing.yaml", "No such file"]);
    let nameless = audit_file("apiVersion: apps/v1\nkind: Deployment\n").await;
    assert_line(&nameless.stderr, &["a Deployment in the manifests", "no metadata.name"]);
}
