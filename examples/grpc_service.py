"""A gRPC handler returns an error, and the client gets it back with its code and payload."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from statusor import StatusOr, assign_or_return, not_found_error, propagates
from statusor_grpc import StatusInterceptor, call

SHARDS = {b"embed": b"\x01\x02\x03"}


def find(name: bytes) -> StatusOr[bytes]:
    if name not in SHARDS:
        return not_found_error(f"no shard {name!r}").with_payload("example/known", b"embed")
    return SHARDS[name]


@propagates
def get(request: bytes, context: grpc.ServicerContext) -> StatusOr[bytes]:
    return assign_or_return(find(request), "serving Get")


def main() -> None:
    # Plain bytes keep this to one file. Generated stubs and servicers work in the same way.
    server = grpc.server(ThreadPoolExecutor(2), interceptors=[StatusInterceptor()])
    handler: grpc.RpcMethodHandler[bytes, object] = grpc.unary_unary_rpc_method_handler(get)
    service = grpc.method_handlers_generic_handler("Shards", {"Get": handler})
    server.add_generic_rpc_handlers([service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/Shards/Get")
        for name in b"embed", b"head":
            print(repr(call(method, name, timeout=10)))
    server.stop(None).wait()


if __name__ == "__main__":
    main()
