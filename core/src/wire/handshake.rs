//! How a client and the daemon prove to each other that they know the secret, without sending it.
//!
//! The client sends a [`Hello`], the daemon a [`Challenge`], the client its [`Proof`] and the daemon a [`Verdict`].
//! These four never change, so that any build can tell what another is, and stop it.

use core::fmt;
use core::str::FromStr;

use hmac_sha256::HMAC;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

use super::{Channel, Fault};

/// Of all that follows the handshake: a hash of the source that defines it.
pub const VERSION: u64 = include!(concat!(env!("OUT_DIR"), "/protocol_version.rs"));
/// What a daemon that has started prints before its port's number.
pub const PORT_REPORT: &str = "listening on port ";
const MAGIC: [u8; 8] = *b"ScoriaPh";

pub type Nonce = [u8; 32];
pub type Proof = [u8; 32];

/// As text, it is 64 hexadecimal digits.
#[derive(Clone)]
pub struct Secret(pub [u8; 32]);

impl FromStr for Secret {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut secret = Self([0; _]);
        hex::decode_to_slice(text.trim(), &mut secret.0).map(|()| secret)
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl Secret {
    /// Each role signs under its own name, so that neither's proof can be played back as the other's.
    fn sign(&self, role: &[u8; 6], hello: &Hello, challenge: &Challenge) -> HMAC {
        let mut mac = HMAC::new(self.0);
        for part in [role, hello.as_bytes(), challenge.version.as_bytes(), &challenge.nonce] {
            mac.update(part);
        }
        mac
    }

    /// A nonce that nobody without the secret can foresee. The card has no better source of randomness.
    pub fn nonce(&self, never_repeated: [u64; 2]) -> Nonce {
        let mut mac = HMAC::new(self.0);
        mac.update(b"random");
        mac.update(never_repeated.as_bytes());
        mac.finalize()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(u64)]
pub enum Purpose {
    /// Get a process on the card.
    Session = 1,
    Status = 2,
    /// End the daemon and its clients' processes, whatever its version.
    Stop = 3,
}

impl Purpose {
    fn allows(self, version: u64) -> bool {
        version == VERSION || self == Self::Stop
    }
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Hello {
    magic: [u8; 8],
    version: u64,
    purpose: Purpose,
    nonce: Nonce,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Challenge {
    magic: [u8; 8],
    version: u64,
    nonce: Nonce,
    proof: Proof,
}

/// The daemon's answer to a client that has proved itself. Any other gets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Verdict {
    /// Zero if the card cannot take another client.
    pub is_granted: u16,
    /// Other clients.
    pub clients: u16,
    /// Hardware threads.
    pub threads: u32,
    pub memory_bytes: u64,
}

/// The daemon's half, between the hello and the proof.
pub struct Examination {
    hello: Hello,
    challenge: Challenge,
}

impl Examination {
    /// `None` if `hello` is not one.
    pub fn begin(secret: &Secret, hello: &[u8], nonce: Nonce) -> Option<Self> {
        let hello = Hello::try_read_from_bytes(hello).ok().filter(|hello| hello.magic == MAGIC)?;
        let mut challenge = Challenge { magic: MAGIC, version: VERSION, nonce, proof: [0; _] };
        challenge.proof = secret.sign(b"daemon", &hello, &challenge).finalize();
        Some(Self { hello, challenge })
    }

    pub fn challenge(&self) -> &[u8] {
        self.challenge.as_bytes()
    }

    /// What the client came for, if it may have it.
    pub fn judge(&self, secret: &Secret, proof: &[u8]) -> Option<Purpose> {
        let is_proved = secret.sign(b"client", &self.hello, &self.challenge).finalize_verify(proof.try_into().ok()?);
        (is_proved && self.hello.purpose.allows(self.hello.version)).then_some(self.hello.purpose)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Link(Fault),
    /// What answered is not a Scoria daemon.
    Stranger,
    OtherVersion(u64),
    WrongSecret,
    Full,
}

/// The client's half. `nonce` must be random.
pub fn greet(
    channel: &impl Channel,
    secret: &Secret,
    purpose: Purpose,
    nonce: Nonce,
    deadline: u64,
) -> Result<Verdict, Refusal> {
    let send = |bytes: &[u8]| channel.send(bytes, deadline).map_err(Refusal::Link);
    let receive = |bytes: &mut [u8]| channel.receive(bytes, deadline).map_err(Refusal::Link);
    let hello = Hello { magic: MAGIC, version: VERSION, purpose, nonce };
    let (mut challenge, mut verdict) = (Challenge::new_zeroed(), Verdict::new_zeroed());
    send(hello.as_bytes())?;
    receive(challenge.as_mut_bytes())?;
    if challenge.magic != MAGIC {
        return Err(Refusal::Stranger);
    }
    if !purpose.allows(challenge.version) {
        return Err(Refusal::OtherVersion(challenge.version));
    }
    if !secret.sign(b"daemon", &hello, &challenge).finalize_verify(&challenge.proof) {
        return Err(Refusal::WrongSecret);
    }
    send(&secret.sign(b"client", &hello, &challenge).finalize())?;
    receive(verdict.as_mut_bytes())?;
    if verdict.is_granted == 0 { Err(Refusal::Full) } else { Ok(verdict) }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use core::cell::RefCell;
    use std::vec::Vec;

    use super::*;

    const SECRET: Secret = Secret([7; 32]);
    const GRANTED: Verdict = Verdict { is_granted: 1, clients: 0, threads: 244, memory_bytes: 8 << 30 };

    /// A daemon behind a link that may flip one of the bytes that cross it.
    struct Daemon {
        secret: Secret,
        flipped: Option<usize>,
        traffic: RefCell<Vec<u8>>,
        examination: RefCell<Option<Examination>>,
        answer: RefCell<Vec<u8>>,
    }

    impl Daemon {
        fn new(secret: Secret, flipped: Option<usize>) -> Self {
            let (traffic, examination, answer) = Default::default();
            Self { secret, flipped, traffic, examination, answer }
        }

        fn carry(&self, bytes: &[u8]) -> Vec<u8> {
            let mut traffic = self.traffic.borrow_mut();
            let start = traffic.len();
            traffic.extend(bytes.iter().zip(start..).map(|(byte, at)| byte ^ u8::from(Some(at) == self.flipped)));
            traffic[start..].to_vec()
        }

        fn greet(&self, purpose: Purpose) -> Result<Verdict, Refusal> {
            greet(self, &SECRET, purpose, [1; _], 0)
        }
    }

    impl Channel for Daemon {
        fn send(&self, bytes: &[u8], _: u64) -> Result<(), Fault> {
            let (bytes, mut examination) = (self.carry(bytes), self.examination.borrow_mut());
            let answer = if let Some(examination) = &*examination {
                examination.judge(&self.secret, &bytes).map(|_| GRANTED.as_bytes())
            } else {
                *examination = Examination::begin(&self.secret, &bytes, self.secret.nonce([0; _]));
                examination.as_ref().map(Examination::challenge)
            };
            self.answer.replace(answer.ok_or(Fault::Closed)?.to_vec());
            Ok(())
        }

        fn receive(&self, bytes: &mut [u8], _: u64) -> Result<(), Fault> {
            bytes.copy_from_slice(&self.carry(&self.answer.take()));
            Ok(())
        }
    }

    #[test]
    fn the_secret_is_proved_and_never_sent() {
        let daemon = Daemon::new(SECRET, None);
        assert_eq!(daemon.greet(Purpose::Session), Ok(GRANTED));
        assert!(!daemon.traffic.borrow().windows(4).any(|bytes| bytes == [7; 4]));
    }

    #[test]
    fn a_daemon_without_the_secret_gets_no_proof() {
        let daemon = Daemon::new(Secret([8; _]), None);
        assert_eq!(daemon.greet(Purpose::Session), Err(Refusal::WrongSecret));
        assert_eq!(daemon.traffic.borrow().len(), size_of::<Hello>() + size_of::<Challenge>());
    }

    #[test]
    fn every_byte_before_the_verdict_counts() {
        for flipped in 0..size_of::<Hello>() + size_of::<Challenge>() + size_of::<Proof>() {
            assert!(Daemon::new(SECRET, Some(flipped)).greet(Purpose::Stop).is_err(), "byte {flipped}");
        }
    }

    #[test]
    fn a_proof_is_good_for_one_challenge_and_one_role() {
        let hello = Hello { magic: MAGIC, version: VERSION, purpose: Purpose::Session, nonce: [1; _] };
        let [first, second] =
            [0, 1].map(|count| Examination::begin(&SECRET, hello.as_bytes(), SECRET.nonce([count, 0])).unwrap());
        let proof = SECRET.sign(b"client", &hello, &first.challenge).finalize();
        assert_eq!(first.judge(&SECRET, &proof), Some(Purpose::Session));
        assert_eq!(second.judge(&SECRET, &proof), None);
        assert_eq!(first.judge(&SECRET, &first.challenge.proof), None);
    }

    #[test]
    fn another_build_may_only_stop_the_daemon() {
        for (purpose, expected) in [(Purpose::Session, None), (Purpose::Stop, Some(Purpose::Stop))] {
            let hello = Hello { magic: MAGIC, version: VERSION ^ 1, purpose, nonce: [1; _] };
            let examination = Examination::begin(&SECRET, hello.as_bytes(), [2; _]).unwrap();
            let proof = SECRET.sign(b"client", &hello, &examination.challenge).finalize();
            assert_eq!(examination.judge(&SECRET, &proof), expected);
        }
        let altered = Daemon::new(SECRET, Some(size_of::<Hello>() + MAGIC.len()));
        assert_eq!(altered.greet(Purpose::Session), Err(Refusal::OtherVersion(VERSION ^ 1)));
    }
}
