//! The Jobs that a reload creates.

use reloader_core::{job, json::Raw, kind::Family};
use serde_json::{Value, json};

use crate::objects::{AUTO, ID, Manifest, digest_key, map, pod};

fn job() -> Manifest {
    let labels = json!({ "app": "web", "job-name": "web", "batch.kubernetes.io/controller-uid": "uid" });
    Manifest::new(Family::Job, &[AUTO, ("argocd.argoproj.io/tracking-id", "shop")])
        .with("metadata.labels", labels.clone())
        .with("metadata.ownerReferences", json!([{ "uid": "owner" }]))
        .with("spec.backoffLimit", 2)
        .with("spec.selector", json!({ "matchLabels": { "batch.kubernetes.io/controller-uid": "uid" } }))
        .with("status.succeeded", 1)
        .in_template("metadata", json!({ "labels": labels, "annotations": map(&[AUTO]) }))
}

fn as_value(manifest: job::Manifest) -> Value {
    Raw::parse(&manifest.to_json()).unwrap().to_value()
}

pub fn stand_in(job: &Value) -> Value {
    as_value(job::stand_in(job.to_string().as_bytes(), Some(&digest_key())).unwrap())
}

fn restored(stand_in: &Value) -> Option<Value> {
    job::restored(stand_in.to_string().as_bytes()).ok().map(as_value)
}

fn stored(json: Value) -> Manifest {
    Manifest { json, ..job() }.with("metadata.namespace", "shop").with("metadata.resourceVersion", "2")
}

#[test]
fn a_stand_in_is_suspended_has_none_of_the_jobs_metadata_in_force_and_shares_its_key() {
    let stand_in = stand_in(&job().json);
    assert_eq!(stand_in["spec"], json!({ "backoffLimit": 2, "suspend": true, "template": { "spec": pod() } }));
    let fields = |of: &Value| of.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(fields(&stand_in["metadata"]), ["annotations", "name"]);
    assert!(fields(&stand_in["metadata"]["annotations"]).iter().all(|name| name.starts_with("reloader.rs/")));
    assert!(!stored(stand_in.clone()).policy().selection.is_opted_in());
    assert_eq!(stored(stand_in).project().key(), job().project().key());
}

#[test]
fn a_job_comes_back_as_it_was_written_without_what_the_api_server_generated() {
    let generated = json!({ "matchLabels": { "batch.kubernetes.io/controller-uid": "stand-in" } });
    let stand_in = stored(stand_in(&job().json)).with("spec.selector", generated);
    let labels = json!({ "app": "web" });
    let expected = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": "web",
            "labels": labels,
            "annotations": job().json["metadata"]["annotations"],
            "ownerReferences": [{ "uid": "owner" }],
        },
        "spec": {
            "backoffLimit": 2,
            "template": { "metadata": { "labels": labels, "annotations": map(&[AUTO]) }, "spec": pod() },
        },
    });
    assert_eq!(restored(&stand_in.json), Some(expected));
}

#[test]
fn a_manual_selector_and_a_suspension_survive() {
    let job = job().with("spec.manualSelector", true).with("spec.suspend", true).json;
    assert_eq!(restored(&stand_in(&job)).unwrap()["spec"], job["spec"]);
}

#[test]
fn a_copy_under_another_name_is_no_stand_in_and_a_damaged_one_restores_nothing() {
    let mut stand_in = stand_in(&job().json);
    assert_eq!(stored(stand_in.clone()).with("metadata.name", "copy").project().stand_in, None);
    stand_in["metadata"]["annotations"]["reloader.rs/set-aside"] = "{".into();
    assert_eq!(restored(&stand_in), None);
}

#[test]
fn a_cron_jobs_run_is_owned_by_it_and_marked_as_manual() {
    let cron_job = Manifest::new(Family::CronJob, &[AUTO]).with("spec.jobTemplate.metadata.labels.app", "web");
    let run = as_value(job::run(cron_job.json.to_string().as_bytes(), "web-1").unwrap());
    let expected = json!({
        "name": "web-1",
        "labels": { "app": "web" },
        "annotations": { "cronjob.kubernetes.io/instantiate": "manual" },
        "ownerReferences": [{ "apiVersion": "batch/v1", "kind": "CronJob", "name": "web", "uid": "uid", "controller": true }],
    });
    assert_eq!((&run["metadata"], &run["spec"]), (&expected, &json!({ "template": { "spec": pod() } })));
}

#[test]
fn the_names_fit_a_label_wherever_they_are_cut() {
    for dot in 40..60 {
        let long = format!("{}.{}", "a".repeat(dot), "b".repeat(62 - dot));
        for name in [job::stand_in_name(&long), job::run_name(&long, ID)] {
            assert!(name.len() <= 63 && !name.contains(".-"), "{name}");
        }
        assert_ne!(job::stand_in_name(&long), job::stand_in_name(&long.replace('b', "c")));
    }
}
