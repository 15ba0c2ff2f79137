// Kafka's own Java client, as the other side of the tests. It answers each line of JSON with one, until its input ends.

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

class KafkaClient {
    static final ObjectMapper JSON = new ObjectMapper();
    static final Map<String, Producer<byte[], byte[]>> producers = new HashMap<>();
    static String broker;
    static Admin admin;

    public static void main(String[] args) throws Exception {
        broker = args[0];
        admin = Admin.create(Map.<String, Object>of("bootstrap.servers", broker));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println(JSON.writeValueAsString(Map.of("ok", answer(JSON.readTree(line)))));
            } catch (Exception error) {
                System.out.println(JSON.writeValueAsString(Map.of("error", error.toString())));
            }
        }
        System.exit(0);
    }

    static Object answer(JsonNode request) throws Exception {
        var topic = request.get("topic").asText();
        switch (request.get("do").asText()) {
            case "create" -> {
                var settings = Map.of(
                        "max.message.bytes", request.get("max_bytes").asText(),
                        "cleanup.policy", request.get("cleanup").asText());
                var wanted = new NewTopic(topic, request.get("partitions").asInt(), (short) 1).configs(settings);
                admin.createTopics(List.of(wanted)).all().get();
                // This waits until every partition has its leader.
                read(topic, request.get("partitions").asInt());
            }
            case "write" -> write(topic, request.get("compression").asText(), request.get("messages"));
            case "read" -> {
                return read(topic, request.get("partitions").asInt());
            }
            case "committed" -> {
                var offsets = new TreeMap<TopicPartition, Long>(
                        Comparator.comparing(TopicPartition::topic).thenComparing(TopicPartition::partition));
                var group = admin.listConsumerGroupOffsets(topic).partitionsToOffsetAndMetadata().get();
                group.forEach((partition, offset) -> offsets.put(partition, offset.offset()));
                return offsets.values();
            }
            case "delete" -> {
                var before = RecordsToDelete.beforeOffset(request.get("before").asLong());
                admin.deleteRecords(Map.of(new TopicPartition(topic, 0), before)).all().get();
            }
            default -> throw new IllegalArgumentException(request.toString());
        }
        return true;
    }

    static void write(String topic, String compression, JsonNode messages) throws Exception {
        var settings = Map.<String, Object>of("bootstrap.servers", broker, "compression.type", compression);
        var bytes = new ByteArraySerializer();
        var producer = producers.computeIfAbsent(compression, unused -> new KafkaProducer<>(settings, bytes, bytes));
        var answers = new ArrayList<Future<RecordMetadata>>();
        for (var message : messages) {
            var record = new ProducerRecord<byte[], byte[]>(topic, message.get(0).asInt(), null, message.get(1).binaryValue());
            answers.add(producer.send(record));
        }
        for (var answer : answers) answer.get();
    }

    static List<Object[]> read(String topic, int count) {
        var settings = Map.<String, Object>of("bootstrap.servers", broker, "fetch.max.wait.ms", 10);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = new ArrayList<TopicPartition>();
            while (partitions.size() < count) partitions.add(new TopicPartition(topic, partitions.size()));
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            var messages = new ArrayList<Object[]>();
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    messages.add(new Object[] {record.partition(), record.key(), record.value()});
                }
            }
            return messages;
        }
    }
}
