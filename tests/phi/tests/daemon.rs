//! The daemon's port and its clients' processes.

use scoria_core::wire::handshake::{Hello, Purpose, Refusal, Secret, greet};
use scoria_core::wire::{Channel, Fault};
use scoria_model_scif::Action;
use scoria_os_linux::base;
use scoria_os_linux::host::daemon::{self, Absence};
use scoria_os_linux::host::phi::{self, Card};
use scoria_os_linux::scif::{Address, Endpoint};
use scoria_phi_tests::{cause, eventually, on_machine, report, scoria};

const LOBBY_PLACES: usize = 64;

fn soon() -> u64 {
    base::now() + 30_000_000_000
}

fn card() -> Card {
    phi::cards().remove(0).unwrap()
}

/// A connection that has said nothing yet.
fn stranger() -> Endpoint {
    let endpoint = Endpoint::open().unwrap();
    endpoint.connect(Address { node: card().node, port: daemon::deployment(&card()).unwrap().port }, soon()).unwrap();
    endpoint
}

fn client() -> Endpoint {
    daemon::connect(&card(), soon()).unwrap()
}

fn clients() -> u16 {
    daemon::status(&card(), soon()).unwrap().clients
}

#[track_caller]
fn assert_gets_closed(endpoint: &Endpoint) {
    let fault = std::iter::repeat_with(|| endpoint.receive(&mut [0], soon())).find_map(Result::err);
    assert_eq!(fault, Some(Fault::Closed));
}

#[test]
fn each_client_has_a_process_that_is_reaped() {
    on_machine(&["--fault=short-counts"], || {
        let mut endpoints = vec![client(), client(), client()];
        assert_eq!((clients(), report().processes.len()), (3, 4));
        endpoints.truncate(1);
        eventually(|| clients() == 1);
        assert_eq!(report().processes.len(), 2);
    });
}

#[test]
fn clients_start_on_different_cores_and_not_the_systems() {
    on_machine(&["--cores=61"], || {
        let _endpoints = [client(), client()];
        let pinned = report().processes.into_iter().flat_map(|process| process.pinned.into_values());
        let cores: Vec<_> = pinned.map(|processor| (processor + 243) % 244 / 4).collect();
        assert!(cores.len() == 2 && cores[0] != cores[1] && !cores.contains(&60), "{cores:?}");
    });
}

#[test]
fn clients_end_with_the_daemon() {
    on_machine(&[], || {
        let endpoint = client();
        assert!(scoria(&["phi", "stop"]).status().unwrap().success());
        assert_gets_closed(&endpoint);
        eventually(|| report().processes.is_empty());

        assert!(scoria(&["phi", "deploy"]).status().unwrap().success());
        let endpoint = client();
        cause(Action::KillDaemon);
        assert_gets_closed(&endpoint);
        eventually(|| report().processes.is_empty());
    });
}

#[test]
fn a_full_card_refuses_a_client_until_one_leaves() {
    on_machine(&[], || {
        let mut endpoints: Vec<_> = (0..128).map(|_| client()).collect();
        assert!(matches!(daemon::connect(&card(), soon()), Err(Absence::Refused(Refusal::Full))));
        endpoints.pop();
        eventually(|| daemon::connect(&card(), soon()).is_ok());
    });
}

#[test]
fn garbage_is_turned_away() {
    on_machine(&[], || {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let garbage: Vec<_> = (0..rng.usize(size_of::<Hello>()..2000)).map(|_| rng.u8(..)).collect();
            let endpoint = stranger();
            _ = endpoint.send(&garbage, soon());
            assert_gets_closed(&endpoint);
        }
        assert_eq!((clients(), report().processes.len()), (0, 1));
    });
}

/// Passes on a client's hello, and then a proof of zeroes.
struct Forger(Endpoint);

impl Channel for Forger {
    fn send(&self, bytes: &[u8], deadline: u64) -> Result<(), Fault> {
        self.0.send(if bytes.len() == size_of::<Hello>() { bytes } else { &[0; 32] }, deadline)
    }

    fn receive(&self, bytes: &mut [u8], deadline: u64) -> Result<(), Fault> {
        self.0.receive(bytes, deadline)
    }
}

#[test]
fn nothing_is_granted_without_the_proof() {
    on_machine(&[], || {
        let secret = daemon::deployment(&card()).unwrap().secret;
        for purpose in [Purpose::Session, Purpose::Status, Purpose::Stop] {
            assert_eq!(greet(&Forger(stranger()), &secret, purpose, [0; _], soon()), Err(Refusal::Link(Fault::Closed)));
            assert_eq!(greet(&stranger(), &Secret([0; _]), purpose, [0; _], soon()), Err(Refusal::WrongSecret));
        }
        assert_eq!(clients(), 0);
    });
}

#[test]
fn silent_connections_keep_nobody_out_and_are_closed() {
    on_machine(&[], || {
        let silent: Vec<_> = (0..2 * LOBBY_PLACES).map(|_| stranger()).collect();
        // This client's process must not keep the others' connections open.
        let _endpoint = client();
        let still_open = silent.iter().filter(|endpoint| endpoint.receive(&mut [0], 0) == Err(Fault::Timeout));
        assert!(still_open.count() < LOBBY_PLACES);
        silent.iter().for_each(assert_gets_closed);
        assert_eq!((clients(), report().processes.len()), (1, 2));
    });
}
