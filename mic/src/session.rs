//! All that follows the handshake, in the client's own process.

use scoria_core::engine::Engine;
use scoria_core::platform::Platform;
use scoria_core::wire;
use scoria_os_linux::scif::Endpoint;

/// Returns once the client has gone. The engine must be a new one for IMCI.
pub fn serve<P: Platform>(engine: &Engine<P>, endpoint: &Endpoint) {
    // SAFETY: the client has proved the secret, and this process exists to run its code.
    unsafe { wire::serve(engine, endpoint) }
}
