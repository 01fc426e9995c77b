use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::{Reason, v1::ErrorReason};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A run of failures, under the retry policy that the clients of all languages share.
pub(crate) struct Outage {
    retry_for: Duration,
    began: Option<Instant>,
    pause: Duration,
}

impl Outage {
    pub(crate) fn new(retry_for: Duration) -> Self {
        Self { retry_for, began: None, pause: FIRST_PAUSE }
    }

    pub(crate) async fn pause_or_fail(&mut self, failure: Status) -> Result<(), Status> {
        let elapsed = self.began.get_or_insert_with(Instant::now).elapsed();
        let pause = self.pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let busy = [ErrorReason::TooManyStreams, ErrorReason::RateLimited];
        let may_pass = failure.code() == Code::Unavailable || busy.contains(&failure.reason());
        if !may_pass || elapsed + pause >= self.retry_for {
            return Err(failure);
        }
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
        sleep(pause).await;
        Ok(())
    }
}
