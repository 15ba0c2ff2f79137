//! Where the command keeps state when it is given no place.

use std::env;
use std::fs;
use std::path::{self, Path, PathBuf};

use freshet_config::Config;
use freshet_model::Token;
use freshet_runtime::JOURNAL_PREFIX;

/// Below the state home, it holds a folder for each agent.
const AGENTS: &str = "agents";
/// An agent's folder in the directory of a `file_storage`.
const BESIDE_STORAGE: &str = "freshet.agent";
const MAX_LABEL_CHARS: usize = 40;

/// The user's folder for Freshet's state.
pub fn user_folder() -> Option<PathBuf> {
    let states =
        absolute_variable("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")));
    states.map(|states| states.join("freshet"))
}

/// The user's folder for what Freshet can make again.
pub fn cache_folder() -> Option<PathBuf> {
    let caches =
        absolute_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    caches.map(|caches| caches.join("freshet"))
}

/// The places for the state of the agent that `sources` configure, best first.
///
/// Users' journals are found by these names, so what goes into them never changes.
pub fn agent_directories(sources: &[String], config: &Config) -> Vec<PathBuf> {
    let name = agent_name(sources, config);
    let own = agents_folder().map(|agents| agents.join(name));
    // In a container, the directory of a `file_storage` is often the only one that outlasts it.
    let beside_storage = storage_directory(config).map(|directory| directory.join(BESIDE_STORAGE));
    match &own {
        Some(in_use) if in_use.exists() => own.into_iter().chain(beside_storage).collect(),
        _ => beside_storage.into_iter().chain(own).collect(),
    }
}

/// Warns of each journal that holds data and whose agent is not running, apart from those in
/// `ours`.
pub fn warn_of_idle_journals(ours: &[PathBuf]) {
    let Some(Ok(agents)) = agents_folder().map(fs::read_dir) else {
        return;
    };
    for directory in agents
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !ours.contains(path))
    {
        let queues = freshet_storage::idle_queues(&directory).unwrap_or_default();
        for journal in queues
            .iter()
            .filter(|name| name.starts_with(JOURNAL_PREFIX))
        {
            tracing::warn!(
                "{} holds the {journal}, which no running agent claims; to send its data, start \
                 the config that it belongs to, or name that folder as service.state_directory",
                directory.display()
            );
        }
    }
}

fn agents_folder() -> Option<PathBuf> {
    // systemd sets this for a unit with `StateDirectory=`, whose user may have no home.
    let of_unit = env::var_os("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next());
    of_unit
        .filter(|path| path.is_absolute())
        .or_else(user_folder)
        .map(|home| home.join(AGENTS))
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

/// A config that is in no file is known by what it says, so that no agent sends another's data.
fn agent_name(sources: &[String], config: &Config) -> String {
    let files = Vec::from_iter(sources.iter().filter_map(|source| config_file(source)));
    let Some(first) = files.first() else {
        let text = serde_yaml::to_string(&config.redacted()).unwrap_or_default();
        return format!("inline-{}", short(Token::default().child(&text)));
    };
    let stem = first.file_stem().unwrap_or_default().to_string_lossy();
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let label = String::from_iter(stem.chars().filter(is_plain).take(MAX_LABEL_CHARS));
    let hash = files.iter().fold(Token::default(), |hash, file| {
        hash.child(file.as_os_str().as_encoded_bytes())
    });
    format!("{}-{}", label.trim_start_matches('-'), short(hash))
}

/// Links are not followed: Kubernetes points a mounted config's link elsewhere at every edit.
fn config_file(source: &str) -> Option<PathBuf> {
    let path = Path::new(source.strip_prefix("file:").unwrap_or(source));
    // A pipe, such as /dev/stdin, has the same name for every config.
    let is_lasting =
        path.is_file() && !path.starts_with("/dev/fd") && !path.starts_with("/dev/stdin");
    path::absolute(path).ok().filter(|_| is_lasting)
}

fn short(hash: Token) -> String {
    hash.to_string()[..16].to_owned()
}

fn storage_directory(config: &Config) -> Option<PathBuf> {
    let id = config
        .service
        .extensions
        .iter()
        .find(|id| id.kind() == freshet_storage::FILE_STORAGE.name)?;
    let directory: PathBuf = config
        .extensions
        .get(id)?
        .clone()
        .take("directory")
        .ok()??;
    path::absolute(directory).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(exporter: &str) -> String {
        format!(
            "{{receivers: {{r: {{}}}}, exporters: {{e: {{endpoint: {exporter}}}}}, service: \
             {{pipelines: {{logs: {{receivers: [r], exporters: [e]}}}}}}}}"
        )
    }

    fn name(source: &str) -> String {
        let sources = [source.to_owned()];
        agent_name(&sources, &Config::load(&sources, &[]).unwrap())
    }

    #[test]
    fn a_file_keeps_its_name_through_edits_and_shares_it_with_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] =
            ["a/my agent.yaml", "b/my agent.yaml"].map(|file| folder.path().join(file));
        for file in [&ours, &theirs] {
            fs::create_dir(file.parent().unwrap()).unwrap();
            fs::write(file, config("one")).unwrap();
        }
        let before = name(ours.to_str().unwrap());
        fs::write(&ours, config("two")).unwrap();
        assert!(before.starts_with("myagent-"), "{before}");
        assert_eq!(name(&format!("file:{}", ours.display())), before);
        assert_ne!(name(theirs.to_str().unwrap()), before);
    }

    #[test]
    fn a_config_in_no_file_is_known_by_what_it_says() {
        let inline = |exporter| name(&format!("yaml:{}", config(exporter)));
        assert_eq!(inline("one"), inline("one"));
        assert_ne!(inline("one"), inline("two"));
    }
}
