import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs each argument as a statement of Flink SQL in this process, and prints the seconds that it took. */
public final class Windows {
    private Windows() {}

    public static void main(String[] statements) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "1");
        settings.setString("pipeline.object-reuse", "true");
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            settings.setString(key, "127.0.0.1");
        }
        TableEnvironment tables = TableEnvironment.create(settings);
        for (String statement : statements) {
            long started = System.nanoTime();
            tables.executeSql(statement).await();
            System.out.println((System.nanoTime() - started) / 1e9);
        }
    }
}
