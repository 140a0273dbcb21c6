//! The node's data plane, and the records that it starts from.

use std::{fs::File, io::ErrorKind, sync::mpsc, thread, time::Duration};

use penstock_control::{
    api::attachments::{Attach, Detach, PATH},
    attachments::{
        Attachment, OwnedAttachment,
        records::{Record, Records},
    },
    client::{self, Client, Method, Place},
};
use serde::{Deserialize, Serialize};

use crate::{
    call::Container,
    config::Config,
    error::{Code, Error},
    ipam::Lease,
};

const BRIEF_WAIT: Duration = Duration::from_secs(2);

/// Whose an attachment is, and what it holds.
#[derive(Serialize, Deserialize)]
pub struct Owner {
    pub network: String,
    pub container: Container,
    /// The name of its socket's folder, unless it is a veth.
    pub folder: Option<String>,
    pub lease: Lease,
}

pub struct DataPlane(Client);

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        let code = match &error {
            client::Error::NotRunning(_) | client::Error::Exchange(..) => Code::TryAgain,
            client::Error::Refused(refusal) if refusal.is_of_input() => Code::Configuration,
            _ => Code::Other,
        };
        Self::new(code, error)
    }
}

impl DataPlane {
    pub fn of(config: &Config) -> Self {
        Self(Client::new(Place::Socket(config.control.clone()), None))
    }

    /// Fails unless one more port would fit on `network`.
    pub fn has_room(&self, network: &Attachment) -> Result<(), Error> {
        let probe = Attachment { name: "pod".into(), device: "packet:pod".into(), ..network.clone() };
        Self::post(&self.0, &probe, true)
    }

    pub fn attach(&self, attachment: &Attachment) -> Result<(), Error> {
        // Were it to give up, the port could still come after its undoing.
        Self::post(&self.0.clone().patient(), attachment, false)
    }

    fn post(client: &Client, attachment: &Attachment, dry_run: bool) -> Result<(), Error> {
        let body = serde_json::to_vec(attachment).map_err(std::io::Error::from)?;
        Ok(client
            .send(Method::POST, PATH, &Attach { dry_run }, Some(("application/json", &body)))
            .map(drop)?)
    }

    /// One that is not running has no ports, and will start from the records.
    pub fn detach(&self, name: &str) -> Result<(), Error> {
        match self.0.send(Method::DELETE, PATH, &Detach { name: name.into() }, None) {
            Ok(_) | Err(client::Error::NotRunning(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Leaves the request behind if it is not answered soon.
    pub fn detach_briefly(self, name: String) -> Result<(), Error> {
        let (sender, outcome) = mpsc::channel();
        thread::Builder::new().spawn(move || _ = sender.send(self.detach(&name)))?;
        outcome
            .recv_timeout(BRIEF_WAIT)
            .map_err(|_| Error::new(Code::TryAgain, "the data plane is silent"))?
    }

    pub fn has(&self, name: &str) -> Result<bool, Error> {
        let mut answer = self.0.get(PATH, &())?;
        while let Some(OwnedAttachment { attachment, .. }) = answer.next_line()? {
            if attachment.name == name {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The sole right to change a node's attachments.
pub struct Node {
    pub data_plane: DataPlane,
    pub records: Records,
    _lock: File,
}

impl Node {
    pub fn lock(config: &Config) -> Result<Self, Error> {
        let records = Records::beside(&config.control);
        Ok(Self { data_plane: DataPlane::of(config), _lock: records.lock()?, records })
    }

    /// Whether there is any record for it, even a damaged one. This waits for no other call.
    pub fn knows(config: &Config, container: &Container) -> bool {
        match Records::beside(&config.control).read::<Owner>(&container.port()) {
            Ok(record) => record.is_some(),
            Err(error) => !matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::InvalidFilename),
        }
    }

    /// A damaged record counts as none, so that it cannot keep its pod from ending.
    pub fn record(&self, port: &str) -> Result<Option<Record<Owner>>, Error> {
        match self.records.read(port) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(None),
            record => Ok(record?),
        }
    }

    /// Those whose records can be read.
    pub fn owners(&self) -> Result<Vec<Owner>, Error> {
        let names = self.records.names()?;
        Ok(names.iter().filter_map(|port| Some(self.record(port).ok()??.owner)).collect())
    }

    pub fn write(&self, owner: &Owner, attachment: Option<&Attachment>) -> Result<(), Error> {
        Ok(self.records.write(&owner.container.port(), owner, attachment)?)
    }
}
