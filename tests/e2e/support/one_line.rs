//! Running `freshet rehydrate` and `freshet plan`.

use serde_json::Value;

use super::fixtures::DAY;
use super::job::{Job, Source};
use super::process::{Output, Running};

/// An archive as the command line names it, and a scratch directory that is also the home
/// directory.
pub struct OneLine {
    pub job: Job,
    source: String,
}

impl OneLine {
    /// A bucket is reached through the AWS environment, as a user's would be.
    pub fn over(source: &(impl Source + ?Sized)) -> Self {
        let mut job = Job::empty();
        let (_, location) = source.receiver();
        let Some(bucket) = location["s3_bucket"].as_str() else {
            return Self {
                job,
                source: location["directory"].as_str().unwrap().to_owned(),
            };
        };
        job.env("AWS_ENDPOINT_URL", location["endpoint"].as_str().unwrap());
        Self {
            job,
            source: format!("s3://{bucket}"),
        }
    }

    /// Unless `args` say otherwise, the range is all of [`DAY`] and the target is `freshet.db`.
    pub fn start(&self, command: &str, args: &[&str]) -> Running {
        let defaults = [
            ["--from", DAY],
            ["--to", DAY],
            ["--into", "sqlite:freshet.db"],
        ];
        let defaults = defaults
            .iter()
            .filter(|[flag, _]| !args.contains(flag))
            .flatten()
            .copied();
        let all = [command, &self.source]
            .into_iter()
            .chain(defaults)
            .chain(args.iter().copied());
        self.job.start_with(&Vec::from_iter(all))
    }

    #[track_caller]
    pub fn rehydrate(&self, args: &[&str]) -> Output {
        self.start("rehydrate", args).wait()
    }

    /// The one plan that `freshet plan --json` prints.
    #[track_caller]
    pub fn plan(&self, args: &[&str]) -> Value {
        let output = self.start("plan", &[args, &["--json"]].concat()).wait();
        serde_json::from_str::<Value>(&output.exits(0).stdout).unwrap()["plans"][0].take()
    }
}

/// The URL for `--into` that stands for the settings of a database's exporter.
pub fn target_url(scheme: &str, exporter: &Value) -> String {
    let [endpoint, user, password, database] =
        ["endpoint", "username", "password", "database"].map(|key| exporter[key].as_str().unwrap());
    format!(
        "{scheme}://{user}:{password}@{}/{database}",
        endpoint.split_once("://").unwrap().1
    )
}
