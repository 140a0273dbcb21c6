//! gRPC over the kubelet's Unix sockets.

use std::{convert::Infallible, error::Error, future::ready, path::Path};

use futures_util::{Stream, stream};
use prost::Message;
use tokio::{net::UnixListener, time::timeout};
use tonic::{
    Request, Response, Status,
    body::Body,
    client,
    codegen::http::{self, uri::PathAndQuery},
    server,
    transport::{Channel, Endpoint, Server},
};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::PATIENCE;

/// A call as it comes in. Its path names the method.
pub type Call = http::Request<Body>;
/// The answer to one.
pub type Answer = http::Response<Body>;

/// A client that is ready for a call.
pub async fn connect(socket: &Path) -> Result<client::Grpc<Channel>, String> {
    let failure = |error: tonic::transport::Error| {
        let root = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source()).last();
        format!("cannot reach {}: {}", socket.display(), root.map(ToString::to_string).unwrap_or_default())
    };
    let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display())).map_err(failure)?;
    let mut client = client::Grpc::new(endpoint.connect().await.map_err(failure)?);
    client.ready().await.map_err(failure)?;
    Ok(client)
}

/// Makes one call, on a connection of its own.
pub async fn call<In: Message + 'static, Out: Message + Default + 'static>(
    socket: &Path,
    method: &'static str,
    message: In,
) -> Result<Out, String> {
    let exchange = async {
        let (mut client, path) = (connect(socket).await?, PathAndQuery::from_static(method));
        let answer = client.unary(Request::new(message), path, ProstCodec::<In, Out>::default()).await;
        answer.map(Response::into_inner).map_err(|status| format!("{method} failed: {}", status.message()))
    };
    timeout(PATIENCE, exchange).await.unwrap_or_else(|_| Err(format!("{} does not answer", socket.display())))
}

/// Answers calls until it is dropped.
pub async fn serve<F: Future<Output = Answer> + Send + 'static>(
    listener: UnixListener,
    answer: impl Fn(Call) -> F + Clone + Send + Sync + 'static,
) {
    let incoming = stream::unfold(listener, |listener| async move {
        Some((listener.accept().await.map(|(stream, _)| stream), listener))
    });
    let service = service_fn(move |call: Call| {
        let answer = answer(call);
        async move { Ok::<_, Infallible>(answer.await) }
    });
    if let Err(error) = Server::builder().serve_with_incoming(service, incoming).await {
        tracing::warn!("cannot serve gRPC: {error}");
    }
}

/// Answers with one message.
pub async fn unary<In: Message + Default + 'static, Out: Message + 'static>(
    call: Call,
    mut work: impl FnMut(In) -> Result<Out, Status> + Send,
) -> Answer {
    let service =
        service_fn(move |request: Request<In>| ready(work(request.into_inner()).map(Response::new)));
    server::Grpc::new(ProstCodec::<Out, In>::default()).unary(service, call).await
}

/// Answers a call that has an empty message with a stream of them.
pub async fn streaming<Out: Message + 'static, S: Stream<Item = Result<Out, Status>> + Send + 'static>(
    call: Call,
    mut start: impl FnMut() -> S + Send,
) -> Answer {
    let service = service_fn(move |_: Request<()>| ready(Ok::<_, Status>(Response::new(start()))));
    server::Grpc::new(ProstCodec::<Out, ()>::default()).server_streaming(service, call).await
}
