//! From a component's settings to a client of Azure Blob Storage.

use std::collections::HashMap;
use std::time::Duration;

use freshet_config::{ConfigError, Secret, Settings};
use freshet_runtime::StartError;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

use super::transport::Transport;
use super::{Cloud, CloudSource, RETRIES, variable};

/// With any of these, the environment has chosen how to sign in.
const CREDENTIALS: [AzureConfigKey; 6] = [
    AzureConfigKey::AccessKey,
    AzureConfigKey::SasKey,
    AzureConfigKey::Token,
    AzureConfigKey::ClientId,
    AzureConfigKey::MsiEndpoint,
    AzureConfigKey::FederatedTokenFile,
];
const NO_ACCOUNT: &str = "no Azure storage account is named; set AZURE_STORAGE_CONNECTION_STRING or \
    AZURE_STORAGE_ACCOUNT, or in a config connection_string";

pub(crate) struct Container {
    name: String,
    connection_string: Secret,
    endpoint: Option<String>,
    anonymous: bool,
}

impl Container {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let name = settings
            .take::<String>("container")?
            .filter(|name| !name.is_empty());
        Ok(Self {
            name: name.ok_or_else(|| settings.error("container", "is required"))?,
            connection_string: settings.take("connection_string")?.unwrap_or_default(),
            endpoint: settings.take("endpoint")?,
            anonymous: settings.take("anonymous")?.unwrap_or_default(),
        })
    }
}

impl CloudSource for Container {
    fn connect(&self, timeout: Duration) -> Result<Cloud, StartError> {
        let written =
            Some(self.connection_string.expose().to_owned()).filter(|text| !text.is_empty());
        let mut builder = match written.or_else(|| variable("AZURE_STORAGE_CONNECTION_STRING")) {
            Some(text) => from_connection_string(&text),
            None => from_environment(),
        };
        let is_emulated = builder
            .get_config_value(&AzureConfigKey::UseEmulator)
            .as_deref()
            == Some("true");
        if builder
            .get_config_value(&AzureConfigKey::AccountName)
            .is_none()
            && !is_emulated
        {
            return Err(NO_ACCOUNT.into());
        }
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint.clone());
        }
        let client = builder
            .with_container_name(&self.name)
            .with_skip_signature(self.anonymous)
            .with_http_connector(Transport::new(timeout)?)
            .with_retry(RETRIES)
            .build()
            .map_err(|error| format!("cannot reach az://{}: {error}", self.name))?;
        Ok(Cloud {
            client: Box::new(client),
            address: format!("az://{}/", self.name),
            timeout,
        })
    }
}

/// Also reads the variables of the `az` command, and uses its login if nothing else is set.
fn from_environment() -> MicrosoftAzureBuilder {
    let mut builder = MicrosoftAzureBuilder::from_env();
    for (name, key) in [
        ("AZURE_STORAGE_ACCOUNT", AzureConfigKey::AccountName),
        ("AZURE_STORAGE_KEY", AzureConfigKey::AccessKey),
    ] {
        if let Some(value) = variable(name) {
            builder = builder.with_config(key, value);
        }
    }
    let has_login =
        std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
    if has_login
        && CREDENTIALS
            .iter()
            .all(|key| builder.get_config_value(key).is_none())
    {
        builder = builder.with_use_azure_cli(true);
    }
    builder
}

fn from_connection_string(text: &str) -> MicrosoftAzureBuilder {
    let pairs = text
        .split(';')
        .filter_map(|pair| pair.trim().split_once('='));
    let parts = HashMap::<_, _>::from_iter(pairs.map(|(key, value)| (key.to_lowercase(), value)));
    let part = |key: &str| parts.get(key).map(|value| (*value).to_owned());
    let of_endpoint = || {
        Some(
            part("blobendpoint")?
                .split_once("://")?
                .1
                .split('.')
                .next()?
                .to_owned(),
        )
    };
    let account = part("accountname").or_else(of_endpoint);
    let of_suffix = || {
        let scheme = part("defaultendpointsprotocol").unwrap_or("https".to_owned());
        Some(format!(
            "{scheme}://{}.blob.{}",
            account.as_ref()?,
            part("endpointsuffix")?
        ))
    };
    let values = [
        (
            AzureConfigKey::Endpoint,
            part("blobendpoint").or_else(of_suffix),
        ),
        (AzureConfigKey::AccountName, account.clone()),
        (AzureConfigKey::AccessKey, part("accountkey")),
        (AzureConfigKey::SasKey, part("sharedaccesssignature")),
        (AzureConfigKey::UseEmulator, part("usedevelopmentstorage")),
    ];
    let mut builder = MicrosoftAzureBuilder::new();
    for (key, value) in values {
        if let Some(value) = value {
            builder = builder.with_config(key, value);
        }
    }
    builder
}
