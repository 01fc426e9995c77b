use tonic::Status;

use crate::v1::ErrorReason;

/// Says why a call failed.
pub trait Reason {
    /// `Unspecified` where the server gave no reason, or one that is newer than this crate.
    fn reason(&self) -> ErrorReason;
}

impl Reason for Status {
    fn reason(&self) -> ErrorReason {
        self.metadata()
            .get("x-error-reason")
            .and_then(|name| name.to_str().ok())
            .and_then(|name| ErrorReason::from_str_name(&format!("ERROR_REASON_{name}")))
            .unwrap_or_default()
    }
}
