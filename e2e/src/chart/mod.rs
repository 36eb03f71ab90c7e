//! Installing the chart for real: [`Helm`] runs Helm, and [`Pods`] runs the pods that it makes.

mod container;
mod helm;
mod pods;
mod repository;
mod rotation;

pub use self::container::Runtime;
pub use self::helm::{Helm, documents};
pub use self::pods::Pods;
pub use self::repository::{in_repository, repository_file};

/// The operator's chart, as a path in the repository.
pub const CHART: &str = "charts/reloader";
