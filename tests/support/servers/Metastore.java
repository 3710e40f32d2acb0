import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore.HMSHandler;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's own main listens on every interface, and leaves out the tables that locks need. */
public class Metastore {
    public static void main(String[] arguments) throws Exception {
        HiveConf settings = new HiveConf(HMSHandler.class);
        TxnDbUtil.prepDb(settings);
        IHMSHandler service = service(settings);

        TThreadPoolServer.Args options = new TThreadPoolServer.Args(listen(Integer.getInteger("port")));
        options.processor(new ThriftHiveMetastore.Processor<>(service));
        new TThreadPoolServer(options).serve();
    }

    private static IHMSHandler service(HiveConf settings) throws Exception {
        return RetryingHMSHandler.getProxy(settings, new HMSHandler("tests", settings, false), false);
    }

    private static TServerSocket listen(int port) throws Exception {
        return new TServerSocket(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), port));
    }
}
